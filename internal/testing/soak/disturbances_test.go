package soak

// disturbRelease does to a rollout what untidy clusters do: it deletes revisions, evicts pods, or breaks the stable
// revision. The checks for these compare with the last settled state, so it often brings the workload to one first.
func (g *generator) disturbRelease() {
	w := pick(g, g.workloads...)
	if w.deleted || w.kind == "rs" || w.kind == "rc" {
		return
	}
	pick(g, g.deleteRevisions, g.deleteRevisions, g.evictPods, g.breakOldRevisions)(w)
}

// releaseAndSettle gives a workload a new image. It ends the faults, and starts another once the cluster has settled.
func (g *generator) releaseAndSettle(w *workloadSpec, outcome string) {
	g.release(w, outcome)
	if w.hasSteps {
		// Two promotes complete the rollout.
		for _, request := range pick(g, nil, nil, nil, []string{"abort"}, []string{"promote"}, []string{"promote", "promote"}) {
			g.emit("wait 8s")
			g.emit("%s %s", request, w.target())
		}
	}
	g.emit("heal")
	g.emit("settle")
	g.startFault()
}

// deleteRevisions deletes one or two of a workload's latest three revisions.
func (g *generator) deleteRevisions(w *workloadSpec) {
	if g.oneIn(2) {
		g.releaseAndSettle(w, pick(g, "ready", "ready", "crash-loop"))
	}
	kind := "controllerrevision"
	if w.kind == "deploy" {
		kind = "rs"
	}
	recent := w.images[max(len(w.images)-3, 0):]
	for range pick(g, 1, 1, 2) {
		g.emit("delete %s/%s-v%d %s", kind, w.name, pick(g, recent...), pick(g, "", "", "foreground"))
	}
}

// evictPods deletes pods one at a time, as a drain would, often while a release that never gets ready supersedes another.
func (g *generator) evictPods(w *workloadSpec) {
	if g.oneIn(2) {
		g.releaseAndSettle(w, "ready")
	}
	evicted := w.images[len(w.images)-1]
	if !g.oneIn(4) {
		g.releaseAndSettle(w, "never-ready")
	}
	for range g.between(1, 3) {
		switch w.kind {
		case "deploy":
			g.emit("delete pod/%s-v%d-*:1", w.name, evicted)
		case "sts":
			g.emit("delete pod/%s-%d", w.name, g.between(0, 3))
		default:
			g.emit("delete pod/%s-*:1", w.name)
		}
		g.emit("wait 3s")
	}
}

// breakOldRevisions makes the existing pods unready, or has admission refuse their replacements. A fix may follow.
func (g *generator) breakOldRevisions(w *workloadSpec) {
	if g.oneIn(3) {
		g.emit("apply pod:%d outcome=%s", g.between(1, 3), pick(g, "never-ready", "crash-loop"))
	} else {
		g.emit("apply %s spec.limits=[{type: Container, min: {memory: %dMi}}]", minimumMemory, g.images+1)
		g.emit("delete pod:%d", g.between(1, 3))
	}
	if !g.oneIn(4) {
		g.release(w, "ready")
	}
}
