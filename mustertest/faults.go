package mustertest

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Outcome is how a pod fares.
type Outcome string

// The outcomes, which are the values of the annotation sim.muster.dev/outcome.
const (
	Ready          Outcome = "ready"
	NeverReady     Outcome = "never-ready"
	CrashLoop      Outcome = "crash-loop"
	ImagePullError Outcome = "image-pull-error"
	// Rejected pods are turned away by their node, if they have not started yet.
	Rejected Outcome = "rejected"
	Failed   Outcome = "failed"
)

type outcomeRule struct {
	selector labels.Selector
	outcome  Outcome
}

type outcomeRules struct {
	mutex sync.Mutex
	rules []outcomeRule
}

func (r *outcomeRules) add(rule outcomeRule) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.rules = append(r.rules, rule)
}

// annotate annotates the engine's own copy of a pod, so that a new one never gets to be ready first.
func (r *outcomeRules) annotate(pod *corev1.Pod) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, rule := range r.rules {
		if rule.selector.Matches(labels.Set(pod.Labels)) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.OutcomeAnnotation, string(rule.outcome))
		}
	}
}

// SetOutcome decides how the pods that match a label selector fare, in every namespace:
// those that there are, and those to come. Of several calls that match a pod, the last counts.
func (c *Cluster) SetOutcome(selector string, outcome Outcome) {
	c.t.Helper()
	parsed, err := labels.Parse(selector)
	must(c.t, err)
	c.outcomes.add(outcomeRule{parsed, outcome})

	// The engine looks at a pod again only when it changes, so existing pods are annotated in the API server.
	err = c.client.Each(c.context(), cluster.KindPod, live.Scope{Labels: selector}, func(pod cluster.APIObject) error {
		write := effect.Annotate(pod, effect.Fields{cluster.OutcomeAnnotation: outcome})
		_, err := c.client.Do(c.context(), &write)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	must(c.t, err)
}

// FailNode makes a node go silent, as if it had lost power. Nodes are named node-0, node-1 and so on.
func (c *Cluster) FailNode(name string) {
	c.t.Helper()
	c.setFailed(name, true)
}

// RecoverNode brings a failed node back.
func (c *Cluster) RecoverNode(name string) {
	c.t.Helper()
	c.setFailed(name, false)
}

func (c *Cluster) setFailed(name string, failed bool) {
	c.t.Helper()
	write, err := nodepool.SetFailed(c.context(), c.client, name, failed)
	must(c.t, err)
	_, err = c.client.Do(c.context(), &write)
	must(c.t, err)
}

func (c *Cluster) context() context.Context { return context.WithoutCancel(c.t.Context()) }
