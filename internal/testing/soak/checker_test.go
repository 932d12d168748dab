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
	longestStory = 20_000
	// mostWrites is far more than any scenario needs.
	mostWrites = 5000
)

// checker judges every write by what the API server holds, and uses none of the controllers' arithmetic.
//
// A controller cannot be blamed for what it may not have heard of. So it may go by any spec, and may have
// missed any death, since the cluster was last at rest with no fault.
type checker struct {
	*transcript.Session
	narrates bool
	story    strings.Builder
	faulty   bool
	writes   int
	// frozen is set while the controllers should have nothing to write.
	frozen bool

	objects map[types.UID]*tracked
	apps    map[cluster.Ref]*ledger
	// changedNodes are those that have joined, left or had their taints changed since the last rest.
	changedNodes map[string]bool
}

// tracked is an object as it was before the latest change.
type tracked struct {
	cluster.APIObject
	born int
	// owners are the controllers that it has had since the last rest, as KIND/NAME.
	owners map[string]bool
}

func newChecker(narrates bool) *checker {
	c := &checker{
		Session: transcript.NewSession(1), narrates: narrates,
		objects: map[types.UID]*tracked{}, apps: map[cluster.Ref]*ledger{}, changedNodes: map[string]bool{},
	}
	c.OnChange, c.NoTimeline = c.observe, true
	return c
}

func (c *checker) tell(format string, args ...any) {
	if c.narrates && c.story.Len() < longestStory {
		c.story.WriteString(fmt.Sprintf(format, args...) + "\n")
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
		t = &tracked{born: versionOf(object.GetResourceVersion()), owners: map[string]bool{}}
		c.objects[object.GetUID()] = t
	}
	// Whatever else changes during a write is the housekeeping's doing.
	var sent *transcript.Sent
	if c.Sending != nil && c.Sending.Mutates() && c.Sending.Ref == cluster.RefOf(object) && (!event.Deleted || c.Sending.Verb != effect.VerbPatchStatus) {
		sent, c.Sending = c.Sending, nil
		c.narrate(sent, object)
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
			c.noteTotals()
		}
	case *corev1.PersistentVolumeClaim:
		if o.DeletionTimestamp != nil && t.GetDeletionTimestamp() == nil {
			c.checkClaim(o)
		}
	default:
		if sent == nil || sent.Ref != sent.Key && sent.Verb == effect.VerbPatch && cluster.ControllerOf(object) == nil {
			c.noteEdit(t.APIObject, object)
		}
	}
	t.APIObject, t.owners[ownerName(object)] = object, true
}

func (c *checker) narrate(sent *transcript.Sent, object cluster.APIObject) {
	if !c.narrates || sent.Verb == effect.VerbPatchStatus && sent.Ref.Kind != cluster.KindPod && !c.frozen || sent.Ref.Kind == cluster.KindVolume {
		return
	}
	detail := ""
	switch o := object.(type) {
	case *corev1.Pod:
		detail = fmt.Sprint(o.Spec.Containers[0].Image, " ", o.Spec.NodeName, " ready=", isReady(o))
	case *appsv1.ReplicaSet:
		detail = fmt.Sprint(o.Spec.Template.Spec.Containers[0].Image, " replicas=", *o.Spec.Replicas)
	}
	if c.frozen && sent.Changes != nil {
		detail += string(live.EncodePatch(sent.Write).Data)
	}
	c.tell("#   %7.3fs %s: %s %s", c.Sim.Now().Sub(sim.Epoch).Seconds(), sent.Controller, sent.Write, detail)
}

func (c *checker) checkWrite(sent *transcript.Sent, t *tracked) {
	if c.writes++; c.writes > mostWrites {
		broken("no controller spins", "%s keeps doing %s", sent.Controller, sent.Write)
	}
	if c.frozen && sent.Controller != registry.SimNodes {
		broken("nothing is left undone, and a cluster at rest gets no writes", "%s did %s", sent.Controller, sent.Write)
	}
	if t.APIObject == nil {
		return
	}
	if versionOf(sent.ResourceVersion) < t.born {
		broken("no write hits a namesake", "%s did %s", sent.Controller, sent.Write)
	}
	sender := sent.Key.Kind.String() + "/" + sent.Key.Name
	if owner := ownerName(t); registry.ControllerFor(sent.Key.Kind) == sent.Controller && sent.Ref != sent.Key &&
		sent.Ref.Kind != cluster.KindClaim && owner != "" && !t.owners[sender] {
		broken("no controller writes to another's object", "%s did %s, which belongs to %s", sender, sent.Write, owner)
	}
}

// rest follows a settling with no faults.
func (c *checker) rest(output string) {
	if strings.Contains(output, "still busy") && !c.Sim.OnlyRetrying() {
		broken("everything comes to rest", "%s", output)
	}
	clear(c.changedNodes)
	for _, t := range c.objects {
		t.owners = map[string]bool{ownerName(t): true}
	}
	for _, w := range transcript.Workloads(c.Sim.API) {
		c.apps[cluster.RefOf(w.Object)].restart(c, w)
	}
}

// finish checks that nothing was missed, which a new engine would find, and that each workload is where it should be.
func (c *checker) finish() {
	c.run("heal")
	c.run("wait 70s") // for silent nodes to be noticed
	c.run("settle")
	c.frozen = true
	c.run("restart")
	c.run("wait 1s")
	c.frozen = false

	for _, w := range transcript.Workloads(c.Sim.API) {
		c.checkCount(w)
	}
}
