package plugins

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Each pod of a StatefulSet has claims of its own, so the scheduler shares none of this plugin's results among them. But their
// new claims are alike, and what a node can do for them changes only with the volumes on that node. So those results are kept.

// maxKindsOfClaims is how many sets of unlike claims have their results kept.
const maxKindsOfClaims = 8

// claimResults has the results for all pods whose claims are alike, by Node.Index.
type claimResults struct {
	plugin *VolumeBinding
	byNode []claimResult
}

type claimResult struct {
	// The result holds for this node object, at this version of the slot of its hostname.
	node    *corev1.Node
	slot    int
	version uint32

	rejection *scheduler.Rejection
	score     int64
}

// resultsFor returns nil if a result could depend on more than the specs of the claims, their classes, the node and its volumes.
func (p *VolumeBinding) resultsFor(needs *volumeNeeds, nodes int) *claimResults {
	if len(needs.bound) > 0 {
		return nil
	}
	key := fmt.Appendln(nil, p.view.StorageClasses.Version(), nodes)
	for i := range needs.unbound {
		u := &needs.unbound[i]
		if !u.searchesNodes || len(u.candidates) > 0 || u.selectedNode != "" || u.checksCapacity {
			return nil
		}
		spec, _ := u.claim.Spec.Marshal() // Generated marshalling cannot fail.
		key = append(fmt.Appendln(key, u.class.Name, len(spec)), spec...)
	}
	results := p.resultsByClaims[string(key)]
	if results == nil {
		if len(p.resultsByClaims) == maxKindsOfClaims {
			clear(p.resultsByClaims)
		}
		results = &claimResults{plugin: p, byNode: make([]claimResult, nodes)}
		p.resultsByClaims[string(key)] = results
	}
	return results
}

// of returns an up-to-date result. It may be called from several goroutines at once, for different nodes.
func (r *claimResults) of(needs *volumeNeeds, node *scheduler.Node) *claimResult {
	result := &r.byNode[node.Index]
	if result.node == node.Object && result.version == r.plugin.versionOf(result.slot) {
		return result
	}
	slot := cluster.HostSlot(node.Object.Labels[corev1.LabelHostname])
	var buffer [usualClaims]claimPlan
	plan, rejection := needs.planFor(node.Object, buffer[:0])
	*result = claimResult{
		node: node.Object, slot: slot, version: r.plugin.versionOf(slot),
		rejection: rejection, score: plan.score(r.plugin.args.Curve),
	}
	return result
}

func (p *VolumeBinding) versionOf(slot int) uint32 {
	return p.view.VolumeIndex().Versions[slot] + p.reservedVersions[slot]
}
