package apiserver

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Merge returns what "kubectl apply" would make of a live object, which is nil if there is none:
// the manifest's fields are set, and those are removed that it had when last applied and now lacks.
// The result has its defaults.
func Merge(kind cluster.Kind, live cluster.APIObject, lastApplied, manifest []byte) (cluster.APIObject, error) {
	merged := kind.New()
	if live != nil {
		schema, err := strategicpatch.NewPatchMetaFromStruct(merged)
		if err != nil {
			return nil, err
		}
		current, err := json.Marshal(live)
		if err != nil {
			return nil, err
		}
		patch, err := strategicpatch.CreateThreeWayMergePatch(lastApplied, manifest, current, schema, true)
		if err != nil {
			return nil, err
		}
		if manifest, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema); err != nil {
			return nil, err
		}
	}
	if err := json.Unmarshal(manifest, merged); err != nil {
		return nil, err
	}
	SetDefaults(merged)
	return merged, nil
}

// Put creates an object, or gives the one that exists its labels, annotations and spec.
func (s *Server) Put(object cluster.APIObject) error {
	old := s.Get(cluster.RefOf(object))
	if old == nil {
		_, err := s.Do(new(effect.Create(object)))
		return err
	}
	defer s.runHousekeeping()
	updated := clone(object)
	updated.SetUID(old.GetUID())
	updated.SetGeneration(old.GetGeneration())
	restoreField("Status", old, updated)
	advanceGeneration(old, updated)
	s.store(old, updated)
	return nil
}
