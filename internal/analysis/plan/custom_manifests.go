package plan

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// newCustomEdit is newEdit for a custom resource that a plan simulates. An apply replaces the lists of a custom resource
// whole, and the manifest is taken to have all the rest of its spec. The annotations that the manifest lacks stay, as
// Muster's record on a route does.
func (*change) newCustomEdit(_ *Baseline, ref cluster.Ref, live cluster.APIObject, source manifest.Object) (edit, error) {
	wanted := source.DeepCopy()
	delete(wanted.Object, "status")
	snapshot.TrimCustomResource(wanted)
	if ref.Kind == cluster.KindNodePool {
		if _, err := autoscaling.ParseNodePool(wanted); err != nil {
			return edit{}, source.FieldError("spec", err)
		}
	}
	if live, exists := live.(*unstructured.Unstructured); exists {
		annotations := map[string]string{}
		maps.Copy(annotations, wanted.GetAnnotations())
		maps.Copy(annotations, live.GetAnnotations())
		wanted.SetAnnotations(annotations)
		wanted.SetCreationTimestamp(live.GetCreationTimestamp())
	}
	return edit{APIObject: wanted, source: source, live: live}, nil
}
