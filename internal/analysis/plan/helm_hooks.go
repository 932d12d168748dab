package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

const (
	hookAnnotation             = manifest.HelmHookAnnotation
	hookWeightAnnotation       = "helm.sh/hook-weight"
	hookDeletePolicyAnnotation = "helm.sh/hook-delete-policy"
)

// hookEvents are the events that Helm knows. It skips a hook that names any other.
var hookEvents = []string{
	"pre-install", "post-install", "pre-upgrade", "post-upgrade",
	"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success",
}

// hook says when Helm creates and deletes an object that is not part of the release itself.
type hook struct {
	// before and after are set if it runs before or after the objects of the release are written.
	before, after bool
	weight        int
	// replaces is set if the object is deleted before it is created, and deletedAfter if it is once the hooks have run.
	replaces, deletedAfter bool
}

// hookOf returns nil unless the manifest is a hook of the scenario's Helm release.
func (c *change) hookOf(source manifest.Object) *hook {
	annotations := source.GetAnnotations()
	if _, found := annotations[hookAnnotation]; !found || c.scenario.HelmRelease == "" {
		return nil
	}
	events := splitWords(annotations[hookAnnotation])
	if slices.ContainsFunc(events, func(event string) bool { return !slices.Contains(hookEvents, event) }) {
		return &hook{}
	}
	action := "install"
	if c.isUpgrade {
		action = "upgrade"
	}
	weight, _ := strconv.Atoi(annotations[hookWeightAnnotation]) // Helm takes any other text for 0.
	policy, hasPolicy := annotations[hookDeletePolicyAnnotation]
	return &hook{
		before:       slices.Contains(events, "pre-"+action),
		after:        slices.Contains(events, "post-"+action),
		weight:       weight,
		replaces:     !hasPolicy || slices.Contains(splitWords(policy), "before-hook-creation"),
		deletedAfter: slices.Contains(splitWords(policy), "hook-succeeded"),
	}
}

func splitWords(list string) (words []string) {
	for word := range strings.SplitSeq(list, ",") {
		words = append(words, strings.ToLower(strings.TrimSpace(word)))
	}
	return words
}

// stage is a set of writes that are made at one moment.
type stage struct {
	deletions map[cluster.Ref]bool
	edits     []edit
	// isHook is set if the one edit is a hook, which must have run before the next stage starts.
	isHook bool
}

// stages orders the writes of the change. Without hooks there is only one stage.
func (c *change) stages() []stage {
	var before, after []edit
	release := stage{deletions: c.deleted}
	for _, e := range c.edits {
		if e.hook == nil {
			release.edits = append(release.edits, e)
			continue
		}
		if e.hook.before {
			before = append(before, e)
		}
		if e.hook.after {
			after = append(after, e)
		}
	}
	return slices.Concat(hookStages(before), []stage{release}, hookStages(after))
}

// hookStages runs the hooks of one event one at a time, by weight and then by name. Helm has sorted them by kind
// before that, so what a pod needs comes before a pod of the same name.
func hookStages(hooks []edit) (stages []stage) {
	slices.SortStableFunc(hooks, func(a, b edit) int {
		return cmp.Or(cmp.Compare(a.hook.weight, b.hook.weight), cmp.Compare(a.GetName(), b.GetName()),
			cmp.Compare(hookOrder(a), hookOrder(b)))
	})
	cleanUp := stage{deletions: map[cluster.Ref]bool{}}
	for _, e := range hooks {
		ref := cluster.RefOf(e.APIObject)
		stages = append(stages, stage{deletions: map[cluster.Ref]bool{}, edits: []edit{e}, isHook: true})
		if e.hook.replaces {
			stages[len(stages)-1].deletions[ref] = true
		}
		// A Job or a pod that has run takes no room, and stays so that the report can show it.
		if e.hook.deletedAfter && !runsToCompletion(ref.Kind) {
			cleanUp.deletions[ref] = true
		}
	}
	if len(cleanUp.deletions) > 0 {
		stages = append(stages, cleanUp)
	}
	return stages
}

func hookOrder(e edit) int {
	if runsToCompletion(cluster.KindOf(e.APIObject)) {
		return 1
	}
	return 0
}

// runsToCompletion reports whether Helm waits for a hook of this kind.
func runsToCompletion(kind cluster.Kind) bool {
	return kind == cluster.KindPod || kind == cluster.KindJob
}
