package daemonset

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// digest identifies a node in the stored list of canaries, where full names would exceed the size limit of
// annotations on a large cluster. It also breaks ties between candidates. The DaemonSet's name is part of the hash,
// so that different DaemonSets prefer different nodes.
func (nc *nodeStatusCache) digest(nodeName string) string {
	sum := sha256.Sum256([]byte(nc.set.Namespace + "/" + nc.set.Name + "/" + nodeName))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// isCanary reports whether the goal names the node as a canary. It computes no hash if there are no canaries.
func (nc *nodeStatusCache) isCanary(nodeName string) bool {
	return len(nc.canaries) > 0 && nc.canaries[nc.digest(nodeName)]
}

// canaryCandidate is a node that is eligible for the latest template.
type canaryCandidate struct {
	digest, zone string
	// tier is lower for a better candidate. See candidateTier.
	tier int
}

// pickCanaries is a rollout.CanarySelector. A list of canaries is a string of sorted digests, separated by spaces. It takes
// the candidates tier by tier, and spreads those of each tier across the zones.
func (nc *nodeStatusCache) pickCanaries(recorded string, least, most int) (string, int) {
	// Most reconciles keep the current canaries, and need not look at every node.
	current := len(nc.canaries)
	stillEligible := recorded == nc.goal.Canaries && !nc.goal.UpdateAll && current == int(nc.totals.canaries)
	if stillEligible && least <= current && current <= most {
		return recorded, current
	}

	candidates, recordedCount := nc.canaryCandidates(recorded)
	wanted := min(max(recordedCount, least), most)
	chosenByZone := map[string]int{}
	var chosen []string
	for len(chosen) < wanted && len(candidates) > 0 {
		tierSize := 1
		for tierSize < len(candidates) && candidates[tierSize].tier == candidates[0].tier {
			tierSize++
		}
		chosen = append(chosen, spreadAcrossZones(candidates[:tierSize], wanted-len(chosen), chosenByZone)...)
		candidates = candidates[tierSize:]
	}
	slices.Sort(chosen)
	return strings.Join(chosen, " "), len(chosen)
}

// spreadAcrossZones returns the digests of up to count candidates. It takes each from the zone that has the fewest
// canaries so far, and updates chosenByZone.
func spreadAcrossZones(candidates []canaryCandidate, count int, chosenByZone map[string]int) []string {
	type rankedCandidate struct {
		canaryCandidate
		// rank is how many canaries the zone will already have when this candidate is next in it.
		rank int
	}
	ranked := make([]rankedCandidate, len(candidates))
	rankedByZone := map[string]int{}
	for i, candidate := range candidates {
		ranked[i] = rankedCandidate{candidate, chosenByZone[candidate.zone] + rankedByZone[candidate.zone]}
		rankedByZone[candidate.zone]++
	}
	slices.SortStableFunc(ranked, func(a, b rankedCandidate) int { return cmp.Compare(a.rank, b.rank) })
	var chosen []string
	for _, candidate := range ranked[:min(count, len(ranked))] {
		chosen = append(chosen, candidate.digest)
		chosenByZone[candidate.zone]++
	}
	return chosen
}

// canaryCandidates returns the candidates, best first, and how many of them are in the recorded list.
func (nc *nodeStatusCache) canaryCandidates(recorded string) (candidates []canaryCandidate, recordedCount int) {
	recordedDigests := strings.Fields(recorded)
	slices.Sort(recordedDigests)
	for _, node := range nc.view.Nodes.In("") {
		entry := nc.entries.Get(node.Name)
		if entry == nil {
			continue
		}
		if c := &entry.status.counts; c.updatable == 0 && (c.notReadyBefore == 0 || !nc.triesNotReadyNodes()) {
			continue
		}
		digest := nc.digest(node.Name)
		_, isRecorded := slices.BinarySearch(recordedDigests, digest)
		if isRecorded {
			recordedCount++
		}
		candidates = append(candidates, canaryCandidate{
			digest: digest,
			zone:   node.Labels[corev1.LabelTopologyZone],
			tier:   candidateTier(&entry.status.counts, isRecorded),
		})
	}
	slices.SortFunc(candidates, func(a, b canaryCandidate) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.digest, b.digest))
	})
	return candidates, recordedCount
}

// candidateTier ranks a node by a list of preferences, each of which outweighs all those after it. The result has
// one bit set for each preference that the node does not meet, so zero is best.
func candidateTier(node *counts, isRecorded bool) int {
	preferences := [...]bool{
		isRecorded,
		node.latest > 0,
		node.superseded > 0,
		// A node whose pod is unavailable may be down or full, so a canary there would say nothing about the release.
		node.available > 0 || node.current == 0,
		node.eligibleForStable > 0,
	}
	tier := 0
	for _, met := range preferences {
		tier *= 2
		if !met {
			tier++
		}
	}
	return tier
}
