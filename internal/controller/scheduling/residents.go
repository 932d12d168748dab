package scheduling

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// Residents finds the pods on the nodes by their labels.
type Residents struct {
	// byShape has the pods of each shape, in the order in which they were added.
	byShape overlay.Map[*scheduler.Shape, []residentPod]
	// byLabel has the keys of byShape.
	byLabel overlay.Lists[Label, *scheduler.Shape]
	// shapesSearched counts the shapes that VisitWith has visited, as a measure of its cost.
	shapesSearched int
}

type residentPod struct {
	// node is a Node.Index, and addedAt is the position in the change log just after the pod was added.
	node    int32
	addedAt uint64
}

// Label is a key with its value.
type Label struct{ Key, Value string }

// LabelsRequiredBy returns the labels that every pod which matches a selector has.
func LabelsRequiredBy(selector labels.Selector) (required []Label) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		operator := r.Operator()
		requiresValue := operator == selection.Equals || operator == selection.DoubleEquals || operator == selection.In
		if values := r.ValuesUnsorted(); requiresValue && len(values) == 1 {
			required = append(required, Label{r.Key(), values[0]})
		}
	}
	return required
}

// VisitWith visits each shape that has a pod on a node and all of the labels. It also visits others, so the caller must
// check each one. The order differs from call to call.
func (r *Residents) VisitWith(required []Label, visit func(*scheduler.Shape)) {
	if len(required) == 0 {
		for shape := range r.byShape.Keys() {
			r.shapesSearched++
			visit(shape)
		}
		return
	}
	fewest := r.byLabel.Get(required[0])
	for _, label := range required[1:] {
		if shapes := r.byLabel.Get(label); len(shapes) < len(fewest) {
			fewest = shapes
		}
	}
	r.shapesSearched += len(fewest)
	for _, shape := range fewest {
		visit(shape)
	}
}

func (r *Residents) fork() Residents {
	return Residents{byShape: r.byShape.Fork(), byLabel: r.byLabel.Fork()}
}

func (r *Residents) add(shape *scheduler.Shape, pod residentPod) {
	pods := r.byShape.Edit(shape, slices.Clone)
	r.byShape.Set(shape, append(pods, pod))
	if len(pods) > 0 {
		return
	}
	for key, value := range shape.Pod.Labels {
		r.byLabel.Add(Label{key, value}, shape)
	}
}

// remove takes a pod of the shape off a node. If the node has several, the oldest entry goes, so that countedPods cannot
// mistake a new pod for the one that has left.
func (r *Residents) remove(shape *scheduler.Shape, node int32) {
	pods := r.byShape.Edit(shape, slices.Clone)
	if len(pods) > 1 {
		i := slices.IndexFunc(pods, func(pod residentPod) bool { return pod.node == node })
		r.byShape.Set(shape, slices.Delete(pods, i, i+1))
		return
	}
	r.byShape.Delete(shape)
	for key, value := range shape.Pod.Labels {
		r.byLabel.Remove(Label{key, value}, shape)
	}
}
