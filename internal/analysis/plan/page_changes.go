package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// changeList has what the manifests do to some objects alike.
type changeList struct {
	// Objects names them, and Fields has a line for each change.
	Objects string
	Fields  []string
}

// changeLists returns what the manifests change. A change to several objects, such as the version in the labels of a
// chart, is listed once. The changes to the fewest objects say the most, and so come first.
func (r *Report) changeLists() (lists []changeList) {
	var changes []string
	objects := map[string][]string{}
	for _, e := range r.change.edits {
		for _, change := range e.describe() {
			if objects[change] == nil {
				changes = append(changes, change)
			}
			objects[change] = append(objects[change], r.nameOf(cluster.RefOf(e.APIObject)))
		}
	}
	groups := layout.GroupBy(changes, func(change string) string { return strings.Join(objects[change], "\n") })
	slices.SortStableFunc(groups, func(a, b []string) int { return cmp.Compare(len(objects[a[0]]), len(objects[b[0]])) })
	if names := r.deletedNames(); len(names) > 0 {
		lists = append(lists, changeList{text.EscapeLine(text.ListUpTo(shownWorkloads, names)), []string{"deleted"}})
	}
	for _, group := range groups[:min(len(groups), shownChangeLists)] {
		fields := slices.Clone(group[:min(len(group), shownFields)])
		if omitted := len(group) - len(fields); omitted > 0 {
			fields = append(fields, fmt.Sprintf("and %d more", omitted))
		}
		lists = append(lists, changeList{text.EscapeLine(text.ListUpTo(shownWorkloads, objects[group[0]])), fields})
	}
	if omitted := len(groups) - shownChangeLists; omitted > 0 {
		lists = append(lists, changeList{Objects: fmt.Sprintf("and %d more", omitted)})
	}
	return lists
}

// deletedNames returns the deleted workloads and claims, which the deletion of a namespace could otherwise hide.
func (r *Report) deletedNames() (names []string) {
	for _, w := range r.Workloads {
		if w.deleted && w.ref.Kind != cluster.KindReplicaSet {
			names = append(names, r.nameOf(w.ref))
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(r.change.deleted), compareRefs) {
		if ref.Kind == cluster.KindClaim {
			names = append(names, r.nameOf(ref))
		}
	}
	return names
}

// kindsThatShapePods are the kinds other than workloads whose edits can explain an outcome.
var kindsThatShapePods = []cluster.Kind{
	cluster.KindHPA, cluster.KindDisruptionBudget, cluster.KindResourceQuota,
	cluster.KindNamespace, cluster.KindNode, cluster.KindService, cluster.KindNodePool,
}

// describe returns a line for each field that the edit changes, with those of the spec first.
func (e edit) describe() (lines []string) {
	switch {
	case podTemplateOf(e.APIObject) == nil && !slices.Contains(kindsThatShapePods, cluster.KindOf(e.APIObject)):
		return nil
	case e.hook != nil:
		return []string{"run as a hook"}
	case e.live == nil && cluster.KindOf(e.APIObject) == cluster.KindService:
		return nil
	case e.live == nil:
		return []string{"created"}
	}
	var metadata []string
	for _, change := range e.changed {
		if !e.isSureOf(change) {
			continue
		}
		if line := text.EscapeLine(change.describe()); strings.HasPrefix(change.Path, "metadata") {
			metadata = append(metadata, line)
		} else {
			lines = append(lines, line)
		}
	}
	return append(lines, metadata...)
}

// isSureOf is false for a difference that may be only a default of the API server. The plan knows all the defaults only of
// the kinds that make pods.
func (e edit) isSureOf(change FieldChange) bool {
	switch {
	case podTemplateOf(e.APIObject) != nil:
		return true
	case cluster.KindOf(e.APIObject) == cluster.KindService:
		return strings.HasPrefix(change.Path, "spec.selector")
	case cluster.KindOf(e.APIObject) == cluster.KindNodePool:
		// Its budgets, requirements and taints are lists, whose values are not shown.
		return change.Change != Removed
	}
	return change.Change == Added || change.To != ""
}

func (c FieldChange) describe() string {
	if c.From == "" && c.To == "" {
		return fmt.Sprintf("%s: %s", c.Path, c.Change)
	}
	// A release often changes the tags of several images alike.
	colon := strings.LastIndexByte(c.From, ':')
	if strings.HasSuffix(c.Path, ".image") && colon > 0 && strings.HasPrefix(c.To, c.From[:colon+1]) {
		return fmt.Sprintf("%s: …%s → …%s", c.Path, c.From[colon:], c.To[colon:])
	}
	return fmt.Sprintf("%s: %s → %s", c.Path, cmp.Or(c.From, "(none)"), cmp.Or(c.To, "(none)"))
}

// changeLines returns what the manifests change as plain lines.
func (p *page) changeLines() (lines []string) {
	for _, list := range p.Changes {
		lines = append(lines, list.Objects)
		lines = append(lines, layout.Indent(list.Fields)...)
	}
	return lines
}
