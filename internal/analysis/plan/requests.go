package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests is the sum of some pods' resource requests.
type Requests struct {
	MilliCPU int64 `json:"milliCPU"`
	// Memory is in bytes.
	Memory int64 `json:"memoryBytes"`
	// Extended has the extended resources, such as GPUs, and huge pages in bytes.
	Extended map[corev1.ResourceName]int64 `json:"extended,omitempty"`
}

func requestsOf(pod *corev1.Pod) Requests {
	return AmountsIn(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// AmountsIn converts a list of resources. It leaves out ephemeral storage and the number of pods.
func AmountsIn(all corev1.ResourceList) Requests {
	requests := Requests{MilliCPU: all.Cpu().MilliValue(), Memory: all.Memory().Value()}
	for name, amount := range all {
		if !amount.IsZero() && (strings.Contains(string(name), "/") || isHugePages(name)) {
			requests.setExtended(name, amount.Value())
		}
	}
	return requests
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func (r *Requests) setExtended(name corev1.ResourceName, amount int64) {
	if r.Extended == nil {
		r.Extended = map[corev1.ResourceName]int64{}
	}
	r.Extended[name] = amount
}

// Add adds other to the sum.
func (r *Requests) Add(other Requests) { r.addTimes(other, +1) }

// addTimes adds other if sign is +1, and subtracts it if sign is -1.
func (r *Requests) addTimes(other Requests, sign int64) {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	for name, amount := range other.Extended {
		r.setExtended(name, r.Extended[name]+sign*amount)
	}
}

// raiseTo keeps the greater amount of each resource.
func (r *Requests) raiseTo(other Requests) {
	r.MilliCPU = max(r.MilliCPU, other.MilliCPU)
	r.Memory = max(r.Memory, other.Memory)
	for name, amount := range other.Extended {
		r.setExtended(name, max(r.Extended[name], amount))
	}
}

func (r Requests) clone() Requests {
	r.Extended = maps.Clone(r.Extended)
	return r
}

// String returns text such as "1500m CPU, 2Gi, 4 nvidia.com/gpu", or "none". Memory is rounded up to whole mebibytes.
func (r Requests) String() string {
	var parts []string
	if r.MilliCPU > 0 {
		parts = append(parts, resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI).String()+" CPU")
	}
	if r.Memory > 0 {
		const mebibyte = 1 << 20
		rounded := (r.Memory + mebibyte - 1) / mebibyte * mebibyte
		parts = append(parts, resource.NewQuantity(rounded, resource.BinarySI).String())
	}
	for _, name := range slices.Sorted(maps.Keys(r.Extended)) {
		format := resource.DecimalSI
		if isHugePages(name) {
			format = resource.BinarySI
		}
		parts = append(parts, resource.NewQuantity(r.Extended[name], format).String()+" "+string(name))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
