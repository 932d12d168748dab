package soak

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

const (
	maxTraceBytes = 20_000
	// maxWrites is far more than any scenario needs.
	maxWrites = 5000
)

// checker judges every write by what the API server holds, and uses none of the controllers' arithmetic.
//
// A controller cannot be blamed for what it may not have heard of. So it may go by any spec, and may have
// missed any death, since the cluster was last at rest with no fault.
type checker struct {
	*transcript.Session
	tracing      bool
	trace        strings.Builder
	faultsActive bool
	writes       int
	// expectNoWrites is set while the controllers should have nothing to write.
	expectNoWrites bool

	objects map[types.UID]*trackedObject
	bounds  map[cluster.Ref]*workloadBounds
	// changedNodes are those that have joined, left or had their taints changed since the last rest.
	changedNodes map[string]bool
}

// trackedObject is an object as it was before the latest change.
type trackedObject struct {
	cluster.APIObject
	createdAt int
	// owners are the controllers that it has had since the last rest, as KIND/NAME.
	owners map[string]bool
}

func newChecker(narrates bool) *checker {
	c := &checker{
		Session: transcript.NewSession(1), tracing: narrates,
		objects: map[types.UID]*trackedObject{}, bounds: map[cluster.Ref]*workloadBounds{}, changedNodes: map[string]bool{},
	}
	c.OnChange, c.NoTimeline = c.observe, true
	return c
}

func (c *checker) tracef(format string, args ...any) {
	if c.tracing && c.trace.Len() < maxTraceBytes {
		c.trace.WriteString(fmt.Sprintf(format, args...) + "\n")
	}
}

func versionOf(text string) int {
	version, _ := strconv.Atoi(text)
	return version
}

func ownerName(object cluster.APIObject) string {
	if owner := cluster.ControllerOf(object); owner != nil {
		return owner.Kind + "/" + owner.Name
	}
	return ""
}

func (c *checker) observe(event apiserver.Event) {
	if event.Kind == cluster.KindLease {
		return
	}
	object, t := event.Object, c.objects[event.Object.GetUID()]
	if t == nil {
		t = &trackedObject{createdAt: versionOf(object.GetResourceVersion()), owners: map[string]bool{}}
		c.objects[object.GetUID()] = t
	}
	// Whatever else changes during a write is the housekeeping's doing.
	var sent *transcript.EngineWrite
	if c.CurrentWrite != nil && c.CurrentWrite.Mutates() && c.CurrentWrite.Ref == cluster.RefOf(object) && (!event.Deleted || c.CurrentWrite.Verb != effect.VerbPatchStatus) {
		sent, c.CurrentWrite = c.CurrentWrite, nil
		c.traceWrite(sent, object)
		c.checkWrite(sent, t)
	}
	switch o := object.(type) {
	case *corev1.Pod:
		old, _ := t.APIObject.(*corev1.Pod)
		c.observePod(sent, old, o, event.Deleted)
	case *corev1.Node:
		old, _ := t.APIObject.(*corev1.Node)
		if old == nil || event.Deleted || !cluster.SameTaints(old.Spec.Taints, o.Spec.Taints) || old.Spec.Unschedulable != o.Spec.Unschedulable {
			c.changedNodes[o.Name] = true
			c.updateDaemonSetBounds()
		}
	case *corev1.PersistentVolumeClaim:
		if o.DeletionTimestamp != nil && t.GetDeletionTimestamp() == nil {
			c.checkClaimDeletion(o)
		}
	default:
		if sent == nil || sent.Ref != sent.Key && sent.Verb == effect.VerbPatch && cluster.ControllerOf(object) == nil {
			c.observeEdit(t.APIObject, object)
		}
	}
	t.APIObject, t.owners[ownerName(object)] = object, true
}

func (c *checker) traceWrite(sent *transcript.EngineWrite, object cluster.APIObject) {
	if !c.tracing || sent.Verb == effect.VerbPatchStatus && sent.Ref.Kind != cluster.KindPod && !c.expectNoWrites || sent.Ref.Kind == cluster.KindVolume {
		return
	}
	detail := ""
	switch o := object.(type) {
	case *corev1.Pod:
		detail = fmt.Sprint(o.Spec.Containers[0].Image, " ", o.Spec.NodeName, " ready=", isReady(o))
	case *appsv1.ReplicaSet:
		detail = fmt.Sprint(o.Spec.Template.Spec.Containers[0].Image, " replicas=", *o.Spec.Replicas)
	}
	if c.expectNoWrites && sent.Changes != nil {
		detail += string(live.EncodePatch(sent.Write).Data)
	}
	c.tracef("#   %7.3fs %s: %s %s", c.Sim.Now().Sub(sim.Epoch).Seconds(), sent.Controller, sent.Write, detail)
}

func (c *checker) checkWrite(sent *transcript.EngineWrite, t *trackedObject) {
	if c.writes++; c.writes > maxWrites {
		violate("no controller spins", "%s keeps doing %s", sent.Controller, sent.Write)
	}
	if c.expectNoWrites && sent.Controller != registry.SimNodes {
		violate("nothing is left undone, and a cluster at rest gets no writes", "%s did %s", sent.Controller, sent.Write)
	}
	if t.APIObject == nil {
		return
	}
	if versionOf(sent.ResourceVersion) < t.createdAt {
		violate("no write hits a namesake", "%s did %s", sent.Controller, sent.Write)
	}
	sender := sent.Key.Kind.String() + "/" + sent.Key.Name
	if owner := ownerName(t); registry.ControllerFor(sent.Key.Kind) == sent.Controller && sent.Ref != sent.Key &&
		sent.Ref.Kind != cluster.KindClaim && owner != "" && !t.owners[sender] {
		violate("no controller writes to another's object", "%s did %s, which belongs to %s", sender, sent.Write, owner)
	}
}

// markSettled follows a settling with no faults.
func (c *checker) markSettled(output string) {
	if strings.Contains(output, "still busy") && !c.Sim.OnlyRetrying() {
		violate("everything comes to rest", "%s", output)
	}
	clear(c.changedNodes)
	for _, t := range c.objects {
		t.owners = map[string]bool{ownerName(t): true}
	}
	for _, w := range transcript.Workloads(c.Sim.API) {
		c.bounds[cluster.RefOf(w.Object)].reset(c, w)
	}
}

// finish checks that nothing was missed, which a new engine would find, and that each workload is where it should be.
func (c *checker) finish() {
	c.run("heal")
	c.run("wait 70s") // for silent nodes to be noticed
	c.run("settle")
	c.expectNoWrites = true
	c.run("restart")
	c.run("wait 1s")
	c.expectNoWrites = false

	for _, w := range transcript.Workloads(c.Sim.API) {
		c.checkConverged(w)
	}
}
