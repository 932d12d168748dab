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

// Outcome is how a pod behaves on a simulated node.
type Outcome string

// The outcomes are the values of the annotation sim.muster.dev/outcome.
const (
	// Ready pods run and become ready. This is the default.
	Ready Outcome = "ready"
	// NeverReady pods run, but do not become ready.
	NeverReady Outcome = "never-ready"
	// CrashLoop pods keep restarting, in CrashLoopBackOff.
	CrashLoop Outcome = "crash-loop"
	// ImagePullError pods cannot pull their images.
	ImagePullError Outcome = "image-pull-error"
	// Rejected pods fail the kubelet's admission, unless they have already started.
	Rejected Outcome = "rejected"
	// Failed pods end in the phase Failed.
	Failed Outcome = "failed"
)

type outcomeRule struct {
	selector labels.Selector
	outcome  Outcome
}

// outcomeRules records the calls of SetOutcome. The test adds rules while the engine's watches read them.
type outcomeRules struct {
	mutex sync.Mutex
	rules []outcomeRule
}

func (r *outcomeRules) add(rule outcomeRule) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.rules = append(r.rules, rule)
}

// annotate sets the outcome on the engine's own copy of a pod, before the engine sees the pod. If the annotation
// were written through the API server instead, the simulated kubelet could make a new pod ready before it arrived.
func (r *outcomeRules) annotate(pod *corev1.Pod) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, rule := range r.rules {
		if rule.selector.Matches(labels.Set(pod.Labels)) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.OutcomeAnnotation, string(rule.outcome))
		}
	}
}

// SetOutcome sets the outcome of all existing and future pods that match a label selector, such as "app=web",
// in every namespace. If several calls match a pod, the last one applies.
func (c *Cluster) SetOutcome(selector string, outcome Outcome) {
	c.t.Helper()
	parsed, err := labels.Parse(selector)
	must(c.t, err)
	c.outcomes.add(outcomeRule{parsed, outcome})

	// The engine looks at a pod again only when it changes, so existing pods are annotated in the API server.
	err = c.client.Each(c.context(), cluster.KindPod, live.Scope{Labels: selector}, func(pod cluster.APIObject) error {
		write := effect.Annotate(pod, effect.MapChanges{cluster.OutcomeAnnotation: new(string(outcome))})
		_, err := c.client.Do(c.context(), &write)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	must(c.t, err)
}

// FailNode stops a node's heartbeats, as if it had lost power. It does not wait for the node to become
// NotReady: see [WithNodeTimers]. Nodes are named node-0, node-1 and so on.
func (c *Cluster) FailNode(name string) {
	c.t.Helper()
	c.setFailed(name, true)
}

// RecoverNode undoes FailNode. It does not wait for the node to become Ready.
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

// context outlives the test's context, so that the methods also work in the test's cleanups.
func (c *Cluster) context() context.Context { return context.WithoutCancel(c.t.Context()) }
