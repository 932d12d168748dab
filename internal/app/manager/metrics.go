package manager

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/muster-k8s/muster/internal/controller/beside"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

// metrics holds the manager's Prometheus metrics. A metric that measures the same thing as one of stock's has
// the same name, so existing dashboards and alerts keep working.
type metrics struct {
	registry *prometheus.Registry

	leading, stockRunning, queueDepth   *prometheus.GaugeVec
	requests, retries, scheduleAttempts *prometheus.CounterVec
	rolloutSteps, rolloutAborts         *prometheus.CounterVec
	preemptedPods, taintEvictions       prometheus.Counter

	// stepsEnforced has no labels, and no value on a process that does not lead the Rollouts controller.
	stepsEnforced      *prometheus.GaugeVec
	unenforcedReleases *prometheus.CounterVec

	rollouts rolloutMetrics

	// queueDepthOf saves looking up each gauge after every step. Its keys are the names of controllers.
	queueDepthOf map[string]prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &metrics{
		registry:     registry,
		queueDepthOf: map[string]prometheus.Gauge{},
		leading: gauge("leader_election_master_status",
			"1 while this process holds the Lease.", "name"),
		stockRunning: gauge("muster_stock_controller_running",
			"1 while stock's controller is running, and Muster has stopped managing the kind.", "kind"),
		queueDepth: gauge("workqueue_depth",
			"Keys that wait to be decided.", "name"),
		requests: counter("rest_client_requests_total",
			"Requests to the API server.", "code", "host", "method"),
		retries: counter("workqueue_retries_total",
			"Keys that are decided again after a refused write or a panic.", "name"),
		scheduleAttempts: counter("scheduler_schedule_attempts_total",
			"Pods that were bound, and those that were given a new reason why they cannot be.", "profile", "result"),
		rolloutSteps: counter("muster_rollout_steps_total",
			"Steps that rollouts have begun, pauses included.", "kind", "namespace"),
		rolloutAborts: counter("muster_rollout_aborts_total",
			"Rollouts that were aborted.", "kind", "namespace"),
		stepsEnforced: gauge("muster_steps_enforced",
			"1 once the admission policy has refused stock's controller, for as long as it stays in force."),
		unenforcedReleases: counter("muster_unenforced_releases_total",
			"Releases that stock was free to take to 100%.", "kind", "namespace", "reason"),
		rollouts: rolloutMetrics{
			phase: gauge("muster_rollout_phase",
				"1 for the phase that a workload's rollout is in.", "kind", "namespace", "name", "phase"),
			share: gauge("muster_rollout_canary_traffic_ratio",
				"The canary's share of the requests, while a Deployment's routes are split.", "kind", "namespace", "name"),
			checkResults: counter("muster_rollout_check_results_total",
				"Runs of a workload's checks, by their result.", "kind", "namespace", "name", "check", "result"),
		},
		preemptedPods: counter("muster_preempted_pods_total",
			"Pods that were preempted.").WithLabelValues(),
		taintEvictions: counter("taint_eviction_controller_pod_deletions_total",
			"Pods that were evicted for a NoExecute taint.").WithLabelValues(),
	}
}

// countRequests is a transport wrapper for the engine's client.
func (m *metrics) countRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		code := "<error>"
		if err == nil {
			code = strconv.Itoa(response.StatusCode)
		}
		m.requests.WithLabelValues(code, request.URL.Host, request.Method).Inc()
		return response, err
	})
}

// queueName turns deployment-controller into deployment, as stock names its queues.
func queueName(controller string) string { return strings.TrimSuffix(controller, "-controller") }

// observe updates the metrics after a step of the engine. It must run on the engine's goroutine, because it
// reads the work queues.
func (m *metrics) observe(e *engine.Engine, output engine.Output) {
	for controller, keys := range e.Queued() {
		if m.queueDepthOf[controller] == nil {
			m.queueDepthOf[controller] = m.queueDepth.WithLabelValues(queueName(controller))
		}
		m.queueDepthOf[controller].Set(float64(keys))
	}
	for _, fault := range output.Faults {
		m.retries.WithLabelValues(queueName(fault.Controller)).Inc()
	}
	for _, event := range output.Events {
		m.countEvent(event)
	}
}

// resetQueues is for when the engine has stopped.
func (m *metrics) resetQueues() {
	m.queueDepth.Reset()
	clear(m.queueDepthOf)
}

// countEvent updates the counter for an event's reason. Controllers do no I/O and have no metrics of their
// own, so their actions are counted from the events that they record.
func (m *metrics) countEvent(event *effect.Event) {
	switch event.Reason {
	case effect.ReasonScheduled:
		m.scheduleAttempts.WithLabelValues(event.Source, "scheduled").Inc()
	case "FailedScheduling":
		m.scheduleAttempts.WithLabelValues(event.Source, "unschedulable").Inc()
	case "Preempted":
		m.preemptedPods.Inc()
	case "TaintManagerEviction":
		// A cancelled eviction has the same reason, with a different message.
		if strings.HasPrefix(event.Message, "Marking") {
			m.taintEvictions.Inc()
		}
	case "RolloutStep", "RolloutPaused":
		m.rolloutSteps.WithLabelValues(event.InvolvedObject.Kind.String(), event.InvolvedObject.Namespace).Inc()
	case beside.ReasonNoPolicy, beside.ReasonStockNotRefused:
		m.unenforcedReleases.WithLabelValues(event.InvolvedObject.Kind.String(), event.InvolvedObject.Namespace, event.Reason).Inc()
	case "RolloutAborted":
		m.rolloutAborts.WithLabelValues(event.InvolvedObject.Kind.String(), event.InvolvedObject.Namespace).Inc()
	}
}
