package transcript

import (
	"cmp"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// randomSuffixLength is the number of characters that are appended to metadata.generateName.
const randomSuffixLength = 5

var (
	imagePattern = regexp.MustCompile(`"image":"([^"]*)"`)
	namePattern  = regexp.MustCompile(`[a-z0-9][a-z0-9.-]*[a-z0-9]`)
)

// ImageOf returns the first image of a pod, a ReplicaSet or a ControllerRevision, and "" for any other object.
// Transcripts use the image as the name of a revision.
func ImageOf(object cluster.APIObject) string {
	switch o := object.(type) {
	case *corev1.Pod:
		return o.Spec.Containers[0].Image
	case *appsv1.ReplicaSet:
		return o.Spec.Template.Spec.Containers[0].Image
	case *appsv1.ControllerRevision:
		if match := imagePattern.FindSubmatch(o.Data.Raw); match != nil {
			return string(match[1])
		}
	}
	return ""
}

// alias returns an object's name without its random and hashed parts, so that output is readable and stable. A revision
// becomes web-v1, its pods become web-v1-*, and a provisioned volume becomes for-CLAIM.
func alias(object cluster.APIObject) string {
	name := object.GetName()
	if volume, ok := object.(*corev1.PersistentVolume); ok {
		if claim := volume.Spec.ClaimRef; claim != nil && name == "pvc-"+string(claim.UID) {
			return "for-" + claim.Name
		}
	}
	// A StatefulSet's pod has a generateName too, but its name ends in an ordinal.
	prefix := object.GetGenerateName()
	if prefix != "" && len(name) == len(prefix)+randomSuffixLength && !strings.Contains(name[len(prefix):], "-") {
		name = prefix + "*"
	}
	labels := object.GetLabels()
	hash := cmp.Or(
		labels[appsv1.DefaultDeploymentUniqueLabelKey],
		labels["controller.kubernetes.io/hash"],
		labels[appsv1.ControllerRevisionHashLabelKey],
	)
	if hash != "" {
		name = strings.Replace(name, "-"+hash, "-"+ImageOf(object), 1)
	}
	return name
}

// aliases maps each name that has been seen to its alias. It keeps the names of deleted objects, because output may
// still mention them.
type aliases map[string]string

func (a aliases) add(object cluster.APIObject) {
	if _, known := a[object.GetName()]; !known {
		a[object.GetName()] = alias(object)
	}
}

// replace returns the line with every known name replaced by its alias.
func (a aliases) replace(line string) string {
	return namePattern.ReplaceAllStringFunc(line, func(name string) string { return cmp.Or(a[name], name) })
}
