package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	for _, e := range r.edits {
		for _, change := range e.describe() {
			if objects[change] == nil {
				changes = append(changes, change)
			}
			objects[change] = append(objects[change], r.nameOf(cluster.RefOf(e.APIObject)))
		}
	}
	groups := groupBy(changes, func(change string) string { return strings.Join(objects[change], "\n") })
	slices.SortStableFunc(groups, func(a, b []string) int { return cmp.Compare(len(objects[a[0]]), len(objects[b[0]])) })
	for _, group := range groups[:min(len(groups), shownChangeLists)] {
		fields := slices.Clone(group[:min(len(group), shownFields)])
		if omitted := len(group) - len(fields); omitted > 0 {
			fields = append(fields, fmt.Sprintf("and %d more", omitted))
		}
		lists = append(lists, changeList{text.EscapeLine(listUpTo(shownWorkloads, objects[group[0]])), fields})
	}
	if omitted := len(groups) - len(lists); omitted > 0 {
		lists = append(lists, changeList{Objects: fmt.Sprintf("and %d more", omitted)})
	}
	return lists
}

// kindsThatShapePods are the kinds other than workloads whose edits can explain an outcome.
var kindsThatShapePods = []cluster.Kind{
	cluster.KindHPA, cluster.KindDisruptionBudget, cluster.KindResourceQuota, cluster.KindLimitRange,
	cluster.KindNamespace, cluster.KindNode,
}

// describe returns a line for each field that the edit changes, with those of the spec first.
func (e edit) describe() (lines []string) {
	switch {
	case podTemplateOf(e.APIObject) == nil && !slices.Contains(kindsThatShapePods, cluster.KindOf(e.APIObject)):
		return nil
	case e.hook != nil:
		return []string{"run as a hook"}
	case e.live == nil:
		return []string{"created"}
	}
	var metadata []string
	for _, change := range e.changed {
		if line := text.EscapeLine(change.describe()); strings.HasPrefix(change.Path, "metadata") {
			metadata = append(metadata, line)
		} else {
			lines = append(lines, line)
		}
	}
	return append(lines, metadata...)
}

func (c FieldChange) describe() string {
	if c.From == "" && c.To == "" {
		return fmt.Sprintf("%s: %s", c.Path, c.Change)
	}
	return fmt.Sprintf("%s: %s → %s", c.Path, cmp.Or(c.From, "(none)"), cmp.Or(c.To, "(none)"))
}

// changeLines returns what the manifests change as plain lines.
func (p *page) changeLines() (lines []string) {
	for _, list := range p.Changes {
		lines = append(lines, list.Objects)
		lines = append(lines, indent(list.Fields)...)
	}
	return lines
}
