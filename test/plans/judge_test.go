package plans

// observed is the state of one workload under stock.
type observed struct {
	podCounts
	wanted int
	// healthy is set if the workload has all its pods, and they all serve and are up to date.
	healthy bool
	// wantsLostNode is set for a DaemonSet whose status goes on counting a node that is down.
	wantsLostNode bool
	// failsEverywhere is set for a DaemonSet that has no pod that serves.
	failsEverywhere bool
}

func (r *stockRun) observe() map[string]observed {
	all := map[string]observed{}
	for _, w := range r.workloads {
		o := observed{podCounts: r.pods.countsOf(w), wanted: w.replicas}
		if w.kind == daemonSet {
			o.wanted = r.countLiveNodesFor(w)
			o.wantsLostNode = w.toleratesAll && o.onLostNodes > 0
			o.failsEverywhere = o.serving == 0
		}
		o.healthy = o.serving == o.wanted && o.outdated == 0 && o.active-o.onLostNodes == o.wanted
		all[w.name] = o
	}
	return all
}

// countLiveNodesFor counts the nodes that should run a pod of a DaemonSet. A lost node needs none.
func (r *stockRun) countLiveNodesFor(w workload) (count int) {
	for _, stored := range r.nodes.Range {
		n := stored.(node)
		count += countIf((w.toleratesAll || n.pool == generalPool) && !r.pods.isLost(n.name))
	}
	return count
}

// outcomeSince judges the change by the definitions in docs/plan.md.
func (r *stockRun) outcomeSince(before map[string]observed) outcome {
	c := r.scenario.change
	result := outcome{workloads: map[string]verdict{}, drained: map[string]bool{}}
	for name, now := range r.observe() {
		if c.deleted != nil && c.deleted.name == name {
			result.workloads[name] = verdict{Stuck: now.active > 0}
			continue
		}
		earlier, existed := before[name]
		isRolledOut := c.kind == rollout && c.edited.name == name
		lacksMore := now.wanted-now.serving > earlier.wanted-earlier.serving
		isWorse := !existed || earlier.healthy || lacksMore && !earlier.failsEverywhere
		result.workloads[name] = verdict{
			Stuck:     !now.healthy && (isRolledOut || isWorse),
			Downtime:  now.wanted > 0 && earlier.serving > 0 && now.fewestServing == 0,
			Preempted: now.preempted > 0,
		}
	}
	for name := range r.drained.Range {
		result.drained[name.(string)] = true
	}
	return result
}
