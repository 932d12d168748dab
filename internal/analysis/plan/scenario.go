package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// change is a request, checked against its cluster. It is the same in every try.
type change struct {
	edits []edit
	// lost and drained are the names of nodes, and like is the model for new ones.
	lost    map[string]bool
	drained []string
	like    *corev1.Node

	warnings   []Remark
	otherKinds []namesOfKind
	// ignored are the pods and nodes in the manifests that exist already.
	ignored []string
}

func resolve(r *Request) (*change, error) {
	c := &change{lost: map[string]bool{}}
	if err := c.chooseNodes(r); err != nil {
		return nil, err
	}
	c.noteMissingKinds(r.Start)
	return c, c.merge(r)
}

func zoneOf(node cluster.Object) string { return node.GetLabels()[corev1.LabelTopologyZone] }

func (c *change) chooseNodes(r *Request) error {
	nodes := slices.SortedFunc(slices.Values(r.Start.Of(cluster.KindNode)), cluster.ByName)
	var err error
	named := func(flag, name string) string {
		if name = strings.TrimPrefix(name, "node/"); r.Start.Get(cluster.NodeRef(name)) == nil {
			err = cmp.Or(err, fmt.Errorf("%s: there is no node %q", flag, name))
		}
		return name
	}
	for _, name := range r.LoseNodes {
		c.lost[named("--lose-node", name)] = true
	}
	for _, name := range r.Drain {
		if name = named("--drain", name); !slices.Contains(c.drained, name) {
			c.drained = append(c.drained, name)
		}
	}
	if r.AddNodes > 0 {
		c.like, _ = r.Start.Get(cluster.NodeRef(named("--like", r.Like))).(*corev1.Node)
	}
	zones := map[string]bool{}
	for _, node := range nodes {
		if zones[zoneOf(node)] = true; zoneOf(node) != "" && slices.Contains(r.LoseZones, zoneOf(node)) {
			c.lost[node.GetName()] = true
		}
	}
	delete(zones, "")
	for _, zone := range r.LoseZones {
		if !zones[zone] {
			err = cmp.Or(err, fmt.Errorf("--lose-zone: no node is in zone %q; the zones are: %s", zone, cmp.Or(strings.Join(slices.Sorted(maps.Keys(zones)), ", "), "none")))
		}
	}
	if r.DrainSelector == "" || err != nil {
		return err
	}
	selector, err := labels.Parse(r.DrainSelector)
	if err != nil {
		return fmt.Errorf("--drain-selector: %w", err)
	}
	nodes = slices.DeleteFunc(nodes, func(node cluster.APIObject) bool { return !selector.Matches(labels.Set(node.GetLabels())) })
	if len(nodes) == 0 {
		return fmt.Errorf("--drain-selector: no node matches %s", selector)
	}
	byName := slices.Clone(c.drained)
	for _, node := range nodes {
		if !slices.Contains(byName, node.GetName()) {
			c.drained = append(c.drained, node.GetName())
		}
	}
	return nil
}

// noteMissingKinds warns of the kinds that the snapshot left out, and that would change the outcome.
func (c *change) noteMissingKinds(s *snapshot.Snapshot) {
	usesClaims, owned := false, map[cluster.Kind]bool{}
	for _, object := range slices.Concat(s.Of(cluster.KindPod), s.Of(cluster.KindReplicaSet)) {
		if pod, isPod := object.(*corev1.Pod); isPod {
			usesClaims = usesClaims || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return cluster.ClaimName(&v) != "" })
		}
		owned[ownerKind(object)] = true
	}
	matters := map[cluster.Kind]bool{
		cluster.KindPod: true, cluster.KindDisruptionBudget: true, cluster.KindPriorityClass: true, cluster.KindResourceQuota: true, cluster.KindLimitRange: true,
		cluster.KindClaim: usesClaims, cluster.KindVolume: usesClaims, cluster.KindStorageClass: true,
		cluster.KindReplicaSet:         owned[cluster.KindReplicaSet] || len(s.Of(cluster.KindDeployment)) > 0,
		cluster.KindControllerRevision: len(s.Of(cluster.KindStatefulSet))+len(s.Of(cluster.KindDaemonSet)) > 0,
	}
	var missing []string
	for _, kind := range cluster.AllKinds() {
		if !s.Has[kind] && (matters[kind] || owned[kind]) {
			missing = append(missing, kind.Resource())
		}
	}
	if len(missing) > 0 {
		c.warnings = append(c.warnings, Remark{MissingKinds, "the snapshot has no " + strings.Join(missing, ", ") + "; the plan assumes that the cluster has none"})
	}
}

// ownerKind is that of the object's controller, or zero if it has none of a known kind.
func ownerKind(object cluster.Object) cluster.Kind {
	for _, kind := range workloadKinds {
		if kind.MatchesOwner(cluster.ControllerOf(object)) {
			return kind
		}
	}
	return 0
}

var workloadKinds = []cluster.Kind{cluster.KindReplicaSet, cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet, cluster.KindReplicationController}

// describe lists the change for the top of a report.
func (c *change) describe(r *Request) (lines []string) {
	if len(r.Manifests) > 0 {
		lines = append(lines, "apply "+text.Count(len(r.Manifests), "object"))
	}
	if r.AddNodes > 0 {
		lines = append(lines, fmt.Sprintf("add %s like %s", text.Count(r.AddNodes, "node"), c.like.Name))
	}
	if len(c.lost) > 0 {
		lines = append(lines, "lose "+text.List(slices.Concat(r.LoseZones, r.LoseNodes)))
	}
	if len(c.drained) > 1 {
		lines = append(lines, fmt.Sprintf("drain %s, %d at a time", text.Count(len(c.drained), "node"), r.MaxParallel))
	} else if len(c.drained) == 1 {
		lines = append(lines, "drain "+c.drained[0])
	}
	return lines
}
