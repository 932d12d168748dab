package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Resources holds amounts of compute resources. The "pods" resource is left out: see [Node.MaxPods].
type Resources struct {
	// MilliCPU is in thousandths of a core.
	MilliCPU int64
	// Memory and EphemeralStorage are in bytes.
	Memory           int64
	EphemeralStorage int64
	// Scalars are the extended resources and huge pages, sorted by name. An entry may have the amount zero.
	Scalars []Scalar
}

// Scalar is an amount of one named resource: a count, or bytes for huge pages.
type Scalar struct {
	Name   corev1.ResourceName
	Amount int64
}

// Of returns the amount of the named resource, or zero if there is none. CPU is in thousandths of a core.
func (r *Resources) Of(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.MilliCPU
	case corev1.ResourceMemory:
		return r.Memory
	case corev1.ResourceEphemeralStorage:
		return r.EphemeralStorage
	default:
	}
	for _, scalar := range r.Scalars {
		if scalar.Name == name {
			return scalar.Amount
		}
	}
	return 0
}

func resourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = quantity.MilliValue()
		case corev1.ResourceMemory:
			r.Memory = quantity.Value()
		case corev1.ResourceEphemeralStorage:
			r.EphemeralStorage = quantity.Value()
		case corev1.ResourcePods: // kept in Node.MaxPods
		default:
			r.addScalar(name, quantity.Value())
		}
	}
	return r
}

func (r *Resources) add(other *Resources, sign int64) {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	r.EphemeralStorage += sign * other.EphemeralStorage
	for _, scalar := range other.Scalars {
		r.addScalar(scalar.Name, sign*scalar.Amount)
	}
}

func (r *Resources) addScalar(name corev1.ResourceName, amount int64) {
	i, found := slices.BinarySearchFunc(r.Scalars, name, func(s Scalar, name corev1.ResourceName) int {
		return cmp.Compare(s.Name, name)
	})
	if !found {
		r.Scalars = slices.Insert(r.Scalars, i, Scalar{Name: name})
	}
	r.Scalars[i].Amount += amount
}
