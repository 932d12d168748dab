package transcript

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The commands in this file do to new pods what webhooks would. They create no webhook configuration, so that a
// transcript can choose what a plan gets to see.

// mutatePods runs "mutate SELECTOR PATH=YAML ...", and "mutate off", which also ends every "deny".
func (s *Session) mutatePods(args []string) error {
	if args[0] == "off" {
		s.Sim.API.Webhooks = nil
		return nil
	}
	fields, err := parseOptions(cluster.KindPod, args[1:])
	if err != nil {
		return err
	}
	patch, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return s.addWebhook(args[0], func(pod *corev1.Pod) error {
		data, err := json.Marshal(pod)
		if err != nil {
			return err
		}
		data, err = strategicpatch.StrategicMergePatch(data, patch, pod)
		if err != nil {
			return err
		}
		*pod = corev1.Pod{}
		return json.Unmarshal(data, pod)
	})
}

// denyPods runs "deny SELECTOR WEBHOOK REASON".
func (s *Session) denyPods(args []string) error {
	return s.addWebhook(args[0], func(*corev1.Pod) error {
		return fmt.Errorf("admission webhook %q denied the request: %s", args[1], strings.Join(args[2:], " "))
	})
}

// addWebhook calls a function for each new pod whose labels match, after the webhooks that were added before.
func (s *Session) addWebhook(selectorWord string, admit func(*corev1.Pod) error) error {
	selector, err := labels.Parse(selectorWord)
	if err != nil {
		return err
	}
	earlier := s.Sim.API.Webhooks
	s.Sim.API.Webhooks = func(pod *corev1.Pod) error {
		if earlier != nil {
			if err := earlier(pod); err != nil {
				return err
			}
		}
		if !selector.Matches(labels.Set(pod.Labels)) {
			return nil
		}
		return admit(pod)
	}
	return nil
}
