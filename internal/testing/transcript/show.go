package transcript

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// printCounted prints each distinct line once, in order of first appearance.
func (s *Session) printCounted(lines []string) {
	counts := map[string]int{}
	var distinct []string
	for _, line := range lines {
		line = s.aliases.replace(line)
		if counts[line]++; counts[line] == 1 {
			distinct = append(distinct, line)
		}
	}
	for _, line := range distinct {
		if counts[line] > 1 {
			line += fmt.Sprintf("  ×%d", counts[line])
		}
		s.printf("%s", line)
	}
	if len(lines) == 0 {
		s.printf("none")
	}
}

func (s *Session) printSorted(lines []string) {
	for i, line := range lines {
		lines[i] = s.aliases.replace(line)
	}
	slices.Sort(lines)
	s.printCounted(lines)
}

// get prints fields, by path, of the objects that a target matches.
func (s *Session) get(args []string) error {
	t, err := parseTarget(args[0])
	if err != nil {
		return err
	}
	var lines []string
	for _, object := range t.find(s.Sim.API) {
		parts := []string{object.GetName()}
		for _, path := range args[1:] {
			parts = append(parts, field(object, path))
		}
		lines = append(lines, strings.Join(parts, "  "))
	}
	s.printSorted(lines)
	return nil
}

// field renders the value at a path, or one of: conditions, messages, owners and taints.
func field(object cluster.APIObject, path string) string {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	entries := func(format func(map[string]any) string, path ...string) string {
		list, _, _ := unstructured.NestedSlice(fields, path...)
		var parts []string
		for _, entry := range list {
			parts = append(parts, strings.ReplaceAll(format(entry.(map[string]any)), "/<nil>", ""))
		}
		slices.Sort(parts)
		return cmp.Or(strings.TrimSpace(strings.Join(parts, " ")), "none")
	}
	switch path {
	case "conditions":
		return entries(func(c map[string]any) string { return fmt.Sprintf("%v=%v/%v", c["type"], c["status"], c["reason"]) }, "status", "conditions")
	case "messages":
		return entries(func(c map[string]any) string { text, _ := c["message"].(string); return text }, "status", "conditions")
	case "owners":
		return entries(func(o map[string]any) string { return fmt.Sprintf("%v/%v", o["kind"], o["name"]) }, "metadata", "ownerReferences")
	case "taints":
		return entries(func(t map[string]any) string { return fmt.Sprintf("%v:%v", t["key"], t["effect"]) }, "spec", "taints")
	}
	unstructured.RemoveNestedField(fields, "status", "conditions")
	value, _, _ := unstructured.NestedFieldNoCopy(fields, expandPath(cluster.KindOf(object), path)...)
	if nested, isMap := value.(map[string]any); isMap {
		var parts []string
		for _, key := range slices.Sorted(maps.Keys(nested)) {
			parts = append(parts, key+"="+render(nested[key]))
		}
		return strings.Join(parts, " ")
	}
	return path[strings.LastIndexByte(path, '.')+1:] + "=" + render(value)
}

func render(value any) string {
	data, _ := json.Marshal(value)
	return strings.NewReplacer(`\"`, "", `"`, "").Replace(string(data))
}

// showPods prints where the pods are and how they fare; with a prefix, only those so named.
func (s *Session) showPods(args []string) error {
	var lines []string
	for _, object := range s.Sim.API.List(cluster.KindPod) {
		if pod := object.(*corev1.Pod); len(args) == 0 || strings.HasPrefix(alias(pod), args[0]) {
			lines = append(lines, fmt.Sprintf("%s  %s  %s  %s", pod.Name, ImageOf(pod), cmp.Or(pod.Spec.NodeName, "-"), podState(pod)))
		}
	}
	s.printSorted(lines)
	return nil
}

func podState(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil && pod.DeletionTimestamp == nil {
			return fmt.Sprintf("%s, %d restarts", waiting.Reason, status.RestartCount)
		}
	}
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case cluster.ReadySince(pod) != nil:
		return "Ready"
	}
	return cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
}

func (s *Session) recordEvent(event *effect.Event) {
	if s.OnEvent != nil {
		s.OnEvent(event)
	}
	s.events = append(s.events, event)
	s.journal.Note(event, s.Sim.Now())
	if !slices.Contains(s.eventReasons, event.Reason) {
		s.eventReasons = append(s.eventReasons, event.Reason)
	}
}

// showEvents prints the events since it last did, or those among them with the given reasons.
func (s *Session) showEvents(reasons []string) error {
	var lines []string
	for _, event := range s.events {
		if len(reasons) == 0 || slices.Contains(reasons, event.Reason) {
			lines = append(lines, fmt.Sprintf("%s  %s  %s", event.InvolvedObject, event.Reason, event.Message))
		}
	}
	s.events = nil
	s.printCounted(lines)
	return nil
}

// showWrites prints the engine's requests since it last did, Leases aside, or those
// among them that start with one of the given words.
func (s *Session) showWrites(verbs []string) error {
	s.printCounted(slices.DeleteFunc(s.writes, func(line string) bool {
		return len(verbs) > 0 && !slices.Contains(verbs, strings.Fields(line)[0])
	}))
	s.writes = nil
	return nil
}
