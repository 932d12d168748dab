package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// ConfigUse is a pod's use of a ConfigMap or a Secret.
type ConfigUse struct {
	Ref OtherRef
	// Key is the one entry that the pod reads, or "" if it reads all.
	Key string
	// Optional is set if the pod starts without it.
	Optional bool
}

// ConfigUses lists what a pod reads through its volumes and its environment.
func ConfigUses(namespace string, pod *corev1.PodSpec) []ConfigUse {
	uses := configUses{namespace: namespace}
	for i := range pod.Volumes {
		uses.addVolume(&pod.Volumes[i])
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		uses.addEnvironment(&container)
	}
	return uses.all
}

type configUses struct {
	namespace string
	all       []ConfigUse
}

// add records the use of some entries, or of all if there are none.
func (u *configUses) add(kind schema.GroupKind, name string, optional *bool, entries ...corev1.KeyToPath) {
	ref := OtherRef{Kind: kind, Namespace: u.namespace, Name: name}
	if len(entries) == 0 {
		u.all = append(u.all, ConfigUse{Ref: ref, Optional: ptr.Deref(optional, false)})
	}
	for _, entry := range entries {
		u.all = append(u.all, ConfigUse{Ref: ref, Key: entry.Key, Optional: ptr.Deref(optional, false)})
	}
}

func (u *configUses) addVolume(volume *corev1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		u.add(ConfigMapKind, volume.ConfigMap.Name, volume.ConfigMap.Optional, volume.ConfigMap.Items...)
	case volume.Secret != nil:
		u.add(SecretKind, volume.Secret.SecretName, volume.Secret.Optional, volume.Secret.Items...)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				u.add(ConfigMapKind, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items...)
			}
			if source.Secret != nil {
				u.add(SecretKind, source.Secret.Name, source.Secret.Optional, source.Secret.Items...)
			}
		}
	}
}

func (u *configUses) addEnvironment(container *corev1.Container) {
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			u.add(ConfigMapKind, source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
		}
		if source.SecretRef != nil {
			u.add(SecretKind, source.SecretRef.Name, source.SecretRef.Optional)
		}
	}
	for _, variable := range container.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
		case source.ConfigMapKeyRef != nil:
			entry := source.ConfigMapKeyRef
			u.add(ConfigMapKind, entry.Name, entry.Optional, corev1.KeyToPath{Key: entry.Key})
		case source.SecretKeyRef != nil:
			entry := source.SecretKeyRef
			u.add(SecretKind, entry.Name, entry.Optional, corev1.KeyToPath{Key: entry.Key})
		}
	}
}

// ConfigMapsInUse returns the ConfigMaps that the template of any workload reads.
func (s *Snapshot) ConfigMapsInUse() map[OtherRef]bool {
	used := map[OtherRef]bool{}
	for _, kind := range cluster.AllKinds() {
		if registry.AdapterFor(kind) == nil {
			continue
		}
		for _, object := range s.Of(kind) {
			template := registry.SpecOf(object).Template
			replicas := cluster.Replicas(object)
			if template == nil || replicas != nil && *replicas == 0 {
				continue
			}
			for _, use := range ConfigUses(object.GetNamespace(), &template.Spec) {
				if use.Ref.Kind == ConfigMapKind {
					used[use.Ref] = true
				}
			}
		}
	}
	return used
}

// Owners is a set of owners of other kinds, each with the API version in which an owner reference names it. An
// owner has the namespace of its dependent, since a reference does not say whether its kind is cluster-scoped.
type Owners map[OtherRef]string

// AddOwnersOf adds those owners of an object that may lead to pods.
func (o Owners) AddOwnersOf(object cluster.Object) {
	references := object.GetOwnerReferences()
	for i := range references {
		// Nearly all owners are workloads, and this test is the cheaper one.
		if references[i].APIVersion == "apps/v1" {
			continue
		}
		kind := schema.FromAPIVersionAndKind(references[i].APIVersion, references[i].Kind)
		if MayLeadToPods(kind) {
			o[OtherRef{Kind: kind.GroupKind(), Namespace: object.GetNamespace(), Name: references[i].Name}] = kind.Version
		}
	}
}

// PodOwners returns the custom resources and CronJobs that own a pod, a workload, a Job or an autoscaler.
func (s *Snapshot) PodOwners() Owners {
	owners := Owners{}
	for _, kind := range cluster.AllKinds() {
		makesPods := kind.GroupVersion().Group == "batch" || registry.AdapterFor(kind) != nil
		if makesPods || kind == cluster.KindPod || kind == cluster.KindHPA {
			for _, object := range s.Of(kind) {
				owners.AddOwnersOf(object)
			}
		}
	}
	return owners
}
