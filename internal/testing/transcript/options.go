package transcript

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// shorthands stand for the start of a path. They may use each other.
var shorthands = map[string]string{
	"replicas": "spec.replicas", "minReady": "spec.minReadySeconds", "paused": "spec.paused",
	"deadline": "spec.progressDeadlineSeconds", "history": "spec.revisionHistoryLimit",
	"labels": "metadata.labels", "annotations": "metadata.annotations",
	"maxSurge": "strategy.rollingUpdate.maxSurge", "maxUnavailable": "strategy.rollingUpdate.maxUnavailable",
	"policy": "spec.podManagementPolicy", "claims": "spec.volumeClaimTemplates", "retention": "spec.persistentVolumeClaimRetentionPolicy",
	"partition": "strategy.rollingUpdate.partition",
	"pod":       "template.spec", "podLabels": "template.metadata.labels", "podAnnotations": "template.metadata.annotations",
	"container": "pod.containers.app", "image": "container.image",
	"cpu": "container.resources.requests.cpu", "memory": "container.resources.requests.memory",
}

var podAnnotations = map[string]string{
	"ready-after": cluster.ReadyAfterAnnotation, "stop-after": cluster.StopAfterAnnotation, "outcome": cluster.OutcomeAnnotation,
}

var rolloutAnnotations = map[string]string{
	"steps": rollout.StepsAnnotation, "on-failure": rollout.OnFailureAnnotation, "progress-deadline": rollout.DeadlineAnnotation,
	"progress": rollout.StatusPrefix + "progress", "canaries": rollout.StatusPrefix + "canaries", "pause": rollout.PauseAnnotation,
}

func expandPath(kind cluster.Kind, key string) []string {
	if annotation, found := rolloutAnnotations[key]; found {
		return append(expandPath(kind, "annotations"), annotation)
	}
	if annotation, found := podAnnotations[key]; found {
		return append(expandPath(kind, "podAnnotations"), annotation)
	}
	first, rest, _ := strings.Cut(key, ".")
	switch long, found := shorthands[first]; {
	case found:
		return expandPath(kind, strings.TrimSuffix(long+"."+rest, "."))
	case first == "template" && kind == cluster.KindPod:
		key = rest
	case first == "strategy" && kind != cluster.KindDeployment:
		key = strings.TrimSuffix("spec.updateStrategy."+rest, ".")
	case first == "template" || first == "strategy":
		key = "spec." + key
	}
	return strings.Split(key, ".")
}

// patchFields is an object in a strategic merge patch.
type patchFields map[string]any

// userPatch returns a patch as a user would send it with kubectl.
func userPatch[Patch any](patchType types.PatchType, patch Patch) (effect.Changes, error) {
	data, err := json.Marshal(patch)
	return effect.Changes{Raw: &effect.RawPatch{Type: patchType, Data: data}}, err
}

// parseOptions turns PATH=YAML words into a strategic merge patch.
func parseOptions(kind cluster.Kind, options []string) (patchFields, error) {
	fields := patchFields{}
	for _, option := range options {
		key, text, found := strings.Cut(option, "=")
		if !found {
			return nil, fmt.Errorf("%s is not PATH=VALUE", option)
		}
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			return nil, fmt.Errorf("%s: %w", option, err)
		}
		setPath(fields, expandPath(kind, key), value)
	}
	return fields, nil
}

func setPath(fields patchFields, path []string, value any) {
	key := path[0]
	switch nested, isMap := value.(map[string]any); {
	case key == "containers" && len(path) > 2:
		if fields[key] == nil {
			fields[key] = []patchFields{{"name": path[1]}}
		}
		setPath(fields[key].([]patchFields)[0], path[2:], value)
	case len(path) == 1 && (!isMap || len(nested) == 0):
		fields[key] = value
	default:
		if _, found := fields[key].(patchFields); !found {
			fields[key] = patchFields{}
		}
		if len(path) > 1 {
			setPath(fields[key].(patchFields), path[1:], value)
			return
		}
		for name, inner := range nested {
			setPath(fields[key].(patchFields), []string{name}, inner)
		}
	}
}
