package transcript

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

var imageField = regexp.MustCompile(`"image":"([^"]*)"`)

// ImageOf returns the image of a pod or a revision. Transcripts use it as the revision's name.
func ImageOf(object cluster.APIObject) string {
	switch o := object.(type) {
	case *corev1.Pod:
		return o.Spec.Containers[0].Image
	case *appsv1.ReplicaSet:
		return o.Spec.Template.Spec.Containers[0].Image
	case *appsv1.ControllerRevision:
		if match := imageField.FindSubmatch(o.Data.Raw); match != nil {
			return string(match[1])
		}
	}
	return ""
}

// alias is an object's name without what is random or hashed: web-v1 for a
// revision, and web-v1-* for its pods.
func alias(object cluster.APIObject) string {
	name, labels := object.GetName(), object.GetLabels()
	if prefix := object.GetGenerateName(); prefix != "" && len(name) == len(prefix)+5 && !strings.ContainsAny(name[len(prefix):], "-") {
		name = prefix + "*"
	}
	if pv, ok := object.(*corev1.PersistentVolume); ok && pv.Spec.ClaimRef != nil && name == "pvc-"+string(pv.Spec.ClaimRef.UID) {
		return "for-" + pv.Spec.ClaimRef.Name
	}
	hash := cmp.Or(labels[appsv1.DefaultDeploymentUniqueLabelKey], labels["controller.kubernetes.io/hash"], labels[appsv1.ControllerRevisionHashLabelKey])
	if hash != "" {
		name = strings.Replace(name, "-"+hash, "-"+ImageOf(object), 1)
	}
	return name
}

// aliases remembers the alias of every name, since output may mention objects that are gone.
type aliases map[string]string

var namePattern = regexp.MustCompile(`[a-z0-9][a-z0-9.-]*[a-z0-9]`)

func (a aliases) add(object cluster.APIObject) {
	if _, known := a[object.GetName()]; !known {
		a[object.GetName()] = alias(object)
	}
}

func (a aliases) replace(text string) string {
	return namePattern.ReplaceAllStringFunc(text, func(name string) string { return cmp.Or(a[name], name) })
}

// target is KIND/NAME, in which the name may be an alias, and the kind is deploy if
// left out. "@NODE" keeps the pods on a node, and ":N" the N oldest.
type target struct {
	kind       cluster.Kind
	name, node string
	limit      int
}

func parseTarget(text string) (target, error) {
	var t target
	text, limit, _ := strings.Cut(text, ":")
	t.limit, _ = strconv.Atoi(limit)
	text, t.node, _ = strings.Cut(text, "@")
	kind, name, found := strings.Cut(text, "/")
	if _, isKind := cluster.ParseKind(kind); !found && !isKind {
		kind, name = "deploy", kind
	}
	var err error
	t.kind, err = parseKind(kind)
	t.name = name
	return t, err
}

func (t target) find(store Store) []cluster.APIObject {
	objects := slices.DeleteFunc(store.List(t.kind), func(object cluster.APIObject) bool {
		pod, isPod := object.(*corev1.Pod)
		return t.name != "" && object.GetName() != t.name && alias(object) != t.name ||
			isPod && (t.node != "" && pod.Spec.NodeName != t.node || t.limit > 0 && pod.DeletionTimestamp != nil)
	})
	if t.limit > 0 {
		slices.SortFunc(objects, cluster.ByAge)
		objects = objects[:min(t.limit, len(objects))]
	}
	return objects
}
