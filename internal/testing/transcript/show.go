package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// printCounted prints each distinct line once, in order of first appearance, with a count if it is repeated.
func (s *Session) printCounted(lines []string) {
	counts := map[string]int{}
	var distinct []string
	for _, line := range lines {
		line = s.aliases.replace(line)
		counts[line]++
		if counts[line] == 1 {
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

// printSorted sorts after replacing names by aliases, so that the order does not depend on random names.
func (s *Session) printSorted(lines []string) {
	for i, line := range lines {
		lines[i] = s.aliases.replace(line)
	}
	slices.Sort(lines)
	s.printCounted(lines)
}

// get runs "get TARGET PATH ...".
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

// showPods runs "pods [PREFIX]". It prints the name, image, node and state of each pod whose alias has the prefix.
func (s *Session) showPods(args []string) error {
	var lines []string
	for _, object := range s.Sim.API.List(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		if len(args) == 0 || strings.HasPrefix(alias(pod), args[0]) {
			node := cmp.Or(pod.Spec.NodeName, "-")
			lines = append(lines, fmt.Sprintf("%s  %s  %s  %s", pod.Name, ImageOf(pod), node, podState(pod)))
		}
	}
	s.printSorted(lines)
	return nil
}

// podState is similar to the STATUS column of "kubectl get pods".
func podState(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "Terminating"
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return fmt.Sprintf("%s, %d restarts", waiting.Reason, container.RestartCount)
		}
	}
	if cluster.ReadySince(pod) != nil {
		return "Ready"
	}
	return cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
}

// showEvents runs "events [REASON ...]". It prints the events since the last time.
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

// showWrites runs "writes [VERB ...]". It prints the engine's requests since the last time, except those for Leases.
func (s *Session) showWrites(verbs []string) error {
	var lines []string
	for _, line := range s.writes {
		verb, _, _ := strings.Cut(line, " ")
		if len(verbs) == 0 || slices.Contains(verbs, verb) {
			lines = append(lines, line)
		}
	}
	s.writes = nil
	s.printCounted(lines)
	return nil
}
