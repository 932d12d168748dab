package cluster

import (
	"cmp"
	"reflect"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind of API object that Muster reads or writes.
type Kind uint8

// The kinds. The zero Kind is none of them.
const (
	KindPod Kind = iota + 1
	KindNode
	KindLease
	KindNamespace
	KindService
	KindDeployment
	KindReplicaSet
	KindReplicationController
	KindStatefulSet
	KindDaemonSet
	KindControllerRevision
	KindClaim
	KindVolume
	KindStorageClass
	KindCSINode
	KindCSIDriver
	KindStorageCapacity
	KindVolumeAttachment
	KindDisruptionBudget
	KindPriorityClass
	KindResourceQuota
	KindLimitRange
	KindHPA
	KindMutatingWebhooks
	KindValidatingWebhooks

	// KindCount is the length of an array indexed by Kind.
	KindCount
)

// APIObject is a whole object, as the API server sends it.
type APIObject interface {
	runtime.Object
	metav1.Object
}

type kindInfo struct {
	version    schema.GroupVersion
	resource   string
	short      string
	namespaced bool
	goType     reflect.Type
}

var kinds = [KindCount]kindInfo{
	KindPod:                   {corev1.SchemeGroupVersion, "pods", "pod", true, reflect.TypeFor[corev1.Pod]()},
	KindNode:                  {corev1.SchemeGroupVersion, "nodes", "node", false, reflect.TypeFor[corev1.Node]()},
	KindLease:                 {coordinationv1.SchemeGroupVersion, "leases", "lease", true, reflect.TypeFor[coordinationv1.Lease]()},
	KindNamespace:             {corev1.SchemeGroupVersion, "namespaces", "ns", false, reflect.TypeFor[corev1.Namespace]()},
	KindService:               {corev1.SchemeGroupVersion, "services", "svc", true, reflect.TypeFor[corev1.Service]()},
	KindDeployment:            {appsv1.SchemeGroupVersion, "deployments", "deploy", true, reflect.TypeFor[appsv1.Deployment]()},
	KindReplicaSet:            {appsv1.SchemeGroupVersion, "replicasets", "rs", true, reflect.TypeFor[appsv1.ReplicaSet]()},
	KindReplicationController: {corev1.SchemeGroupVersion, "replicationcontrollers", "rc", true, reflect.TypeFor[corev1.ReplicationController]()},
	KindStatefulSet:           {appsv1.SchemeGroupVersion, "statefulsets", "sts", true, reflect.TypeFor[appsv1.StatefulSet]()},
	KindDaemonSet:             {appsv1.SchemeGroupVersion, "daemonsets", "ds", true, reflect.TypeFor[appsv1.DaemonSet]()},
	KindControllerRevision:    {appsv1.SchemeGroupVersion, "controllerrevisions", "controllerrevision", true, reflect.TypeFor[appsv1.ControllerRevision]()},
	KindClaim:                 {corev1.SchemeGroupVersion, "persistentvolumeclaims", "pvc", true, reflect.TypeFor[corev1.PersistentVolumeClaim]()},
	KindVolume:                {corev1.SchemeGroupVersion, "persistentvolumes", "pv", false, reflect.TypeFor[corev1.PersistentVolume]()},
	KindStorageClass:          {storagev1.SchemeGroupVersion, "storageclasses", "sc", false, reflect.TypeFor[storagev1.StorageClass]()},
	KindCSINode:               {storagev1.SchemeGroupVersion, "csinodes", "csinode", false, reflect.TypeFor[storagev1.CSINode]()},
	KindCSIDriver:             {storagev1.SchemeGroupVersion, "csidrivers", "csidriver", false, reflect.TypeFor[storagev1.CSIDriver]()},
	KindStorageCapacity:       {storagev1.SchemeGroupVersion, "csistoragecapacities", "csistoragecapacity", true, reflect.TypeFor[storagev1.CSIStorageCapacity]()},
	KindVolumeAttachment:      {storagev1.SchemeGroupVersion, "volumeattachments", "volumeattachment", false, reflect.TypeFor[storagev1.VolumeAttachment]()},
	KindDisruptionBudget:      {policyv1.SchemeGroupVersion, "poddisruptionbudgets", "pdb", true, reflect.TypeFor[policyv1.PodDisruptionBudget]()},
	KindPriorityClass:         {schedulingv1.SchemeGroupVersion, "priorityclasses", "pc", false, reflect.TypeFor[schedulingv1.PriorityClass]()},
	KindResourceQuota:         {corev1.SchemeGroupVersion, "resourcequotas", "quota", true, reflect.TypeFor[corev1.ResourceQuota]()},
	KindLimitRange:            {corev1.SchemeGroupVersion, "limitranges", "limits", true, reflect.TypeFor[corev1.LimitRange]()},
	KindHPA:                   {autoscalingv2.SchemeGroupVersion, "horizontalpodautoscalers", "hpa", true, reflect.TypeFor[autoscalingv2.HorizontalPodAutoscaler]()},
	KindMutatingWebhooks:      {admissionv1.SchemeGroupVersion, "mutatingwebhookconfigurations", "mutatingwebhookconfiguration", false, reflect.TypeFor[admissionv1.MutatingWebhookConfiguration]()},
	KindValidatingWebhooks:    {admissionv1.SchemeGroupVersion, "validatingwebhookconfigurations", "validatingwebhookconfiguration", false, reflect.TypeFor[admissionv1.ValidatingWebhookConfiguration]()},
}

// AllKinds lists every Kind.
func AllKinds() []Kind {
	all := make([]Kind, 0, KindCount)
	for kind := KindPod; kind < KindCount; kind++ {
		all = append(all, kind)
	}
	return all
}

// ParseKind accepts kubectl's spellings of a kind: deploy, deployment or deployments.
func ParseKind(name string) (Kind, bool) {
	for _, kind := range AllKinds() {
		if name == kind.Short() || name == kind.Resource() || strings.EqualFold(name, kind.String()) {
			return kind, true
		}
	}
	return 0, false
}

// KindNamed finds a kind by its name and the API version in which Muster uses it.
func KindNamed(name schema.GroupVersionKind) (Kind, bool) {
	for _, kind := range AllKinds() {
		if kind.GroupVersion().WithKind(kind.String()) == name {
			return kind, true
		}
	}
	return 0, false
}

// KindOf returns the kind of an object or of a pod's record.
func KindOf(object Object) Kind {
	if _, ok := object.(*Pod); ok {
		return KindPod
	}
	goType := reflect.TypeOf(object).Elem()
	for kind := KindPod; kind < KindCount; kind++ {
		if kinds[kind].goType == goType {
			return kind
		}
	}
	return 0
}

// WithKind returns a copy of an object that has its apiVersion and kind, which a client leaves out.
func WithKind(object APIObject) APIObject {
	kind, copied := KindOf(object), object.DeepCopyObject().(APIObject)
	copied.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.String()))
	return copied
}

// String is the kind as manifests spell it.
func (k Kind) String() string {
	if k == 0 {
		return "None"
	}
	return kinds[k].goType.Name()
}

// Short is kubectl's abbreviation.
func (k Kind) Short() string { return kinds[k].short }

// Resource is the kind's name in URLs.
func (k Kind) Resource() string { return kinds[k].resource }

// Namespaced reports whether objects of the kind live in a namespace.
func (k Kind) Namespaced() bool { return kinds[k].namespaced }

// GroupVersion is the API version in which Muster uses the kind.
func (k Kind) GroupVersion() schema.GroupVersion { return kinds[k].version }

// GroupResource names the kind in API errors.
func (k Kind) GroupResource() schema.GroupResource {
	return k.GroupVersion().WithResource(k.Resource()).GroupResource()
}

// New returns an empty object of the kind.
func (k Kind) New() APIObject { return reflect.New(kinds[k].goType).Interface().(APIObject) }

// MatchesOwner reports whether an owner reference points at this kind.
func (k Kind) MatchesOwner(owner *metav1.OwnerReference) bool {
	if owner == nil || owner.Kind != k.String() {
		return false
	}
	group, _, found := strings.Cut(owner.APIVersion, "/")
	if !found {
		group = ""
	}
	return group == k.GroupVersion().Group
}

// Ref names an object.
type Ref struct {
	Kind      Kind
	Namespace string
	Name      string
}

// RefOf names the given object.
func RefOf(object Object) Ref {
	return Ref{KindOf(object), object.GetNamespace(), object.GetName()}
}

// NodeRef names a node.
func NodeRef(name string) Ref { return Ref{Kind: KindNode, Name: name} }

// String is kubectl's spelling, without the namespace: deploy/web.
func (r Ref) String() string { return r.Kind.Short() + "/" + r.Name }

// RelativeTo is String, with the namespace too if it is not the given one.
func (r Ref) RelativeTo(namespace string) string {
	if r.Namespace == "" || r.Namespace == namespace {
		return r.String()
	}
	return r.String() + " in " + r.Namespace
}

// Compare orders references by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
