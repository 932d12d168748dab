package live

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// These tests run the whole driver on a virtual clock, so their times are exact on any machine.
const (
	usualLatency   = 10 * time.Millisecond
	webhookLatency = 10 * time.Second
)

// load is a set of keys that each send one stage of writes.
type load struct {
	// controller is 0 or 1.
	controller int
	namespace  string
	verb       effect.Verb
	// Each of the keys sends so many writes, once the time after has passed.
	keys, writes int
	after        time.Duration
}

func (l load) decide(in controller.Input, start time.Time) (d effect.Decision) {
	if due := start.Add(l.after); in.Now.Before(due) {
		d.RequeueAt = due
		return d
	}
	var writes []effect.Write
	for range l.writes {
		// Each write needs its own pod, because encoding a request sets the kind on its object.
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: "pod"}}
		write := effect.Write{Verb: l.verb, Ref: cluster.RefOf(pod), Object: pod}
		writes = append(writes, write.WithEvents(effect.Normal(pod, effect.ReasonScheduled, "done"), nil))
	}
	d.Then(writes...)
	return d
}

// loadController sends loads when it sees a node.
type loadController struct {
	start time.Time
	keys  []cluster.Ref
	loads map[cluster.Ref]load
}

func (*loadController) Name() string            { return "load" }
func (*loadController) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindNode} }

func (c *loadController) Observe(_ cluster.Change, queue *effect.Queue) {
	for _, key := range c.keys {
		queue.Add(key)
	}
}

func (c *loadController) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	return c.loads[key].decide(in, c.start)
}

// slowServer is an API server in memory, with one node. A write is named as in "POST default/pods".
type slowServer struct {
	start  time.Time
	isSlow func(write string) bool
	// slowLatency is how long the slow writes take. Zero means webhookLatency.
	slowLatency time.Duration

	mutex sync.Mutex
	// answered has the times at which each write was answered, counted from the start.
	answered               map[string][]time.Duration
	inFlight, mostInFlight int
}

const nodeList = `{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a"}}]}`

const nodeEvents = `{"type":"ADDED","object":{"apiVersion":"v1","kind":"Node","metadata":{"name":"a","resourceVersion":"1"}}}
{"type":"BOOKMARK","object":{"apiVersion":"v1","kind":"Node",
	"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}
`

func (s *slowServer) RoundTrip(request *http.Request) (*http.Response, error) {
	var body io.Reader = strings.NewReader(`{"apiVersion":"v1","kind":"Status","status":"Success"}`)
	switch {
	case request.URL.Query().Has("watch"):
		silence, end := io.Pipe()
		context.AfterFunc(request.Context(), func() { end.CloseWithError(request.Context().Err()) })
		body = io.MultiReader(strings.NewReader(nodeEvents), silence)
	case request.Method == http.MethodGet:
		body = strings.NewReader(nodeList)
	default:
		s.serveWrite(request)
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(body)}, nil
}

func (s *slowServer) serveWrite(request *http.Request) {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/api/v1/namespaces/"), "/")
	write := request.Method + " " + namespace + "/" + path.Base(request.URL.Path)
	counted := 1
	if strings.HasSuffix(write, "/events") {
		counted = 0
	}
	s.mutex.Lock()
	s.inFlight += counted
	s.mostInFlight = max(s.mostInFlight, s.inFlight)
	s.mutex.Unlock()

	if s.isSlow != nil && s.isSlow(write) {
		time.Sleep(cmp.Or(s.slowLatency, webhookLatency))
	} else {
		time.Sleep(usualLatency)
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.inFlight -= counted
	s.answered[write] = append(s.answered[write], time.Since(s.start))
}

// run runs the driver against the server for a virtual duration.
func (s *slowServer) run(t *testing.T, qps float32, duration time.Duration, loads ...load) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s.start = time.Now()
		s.answered = map[string][]time.Duration{}
		first := &loadController{start: s.start, loads: map[cluster.Ref]load{}}
		second := &loadController{start: s.start, loads: map[cluster.Ref]load{}}
		for i, l := range loads {
			c := []*loadController{first, second}[l.controller]
			for k := range l.keys {
				key := cluster.Ref{Kind: cluster.KindReplicaSet, Namespace: l.namespace, Name: fmt.Sprint(i, "-", k)}
				c.keys = append(c.keys, key)
				c.loads[key] = l
			}
		}
		ctx, stop := context.WithTimeout(t.Context(), duration)
		defer stop()
		err := Run(ctx, &rest.Config{Host: "http://127.0.0.1", Transport: s, QPS: qps, Burst: 1}, Options{
			Build: func(*cluster.View) []controller.Controller { return []controller.Controller{first, second} },
			Log:   slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

// requireDone checks that the server answered so many of a write by a time.
func (s *slowServer) requireDone(t *testing.T, write string, count int, by time.Duration) {
	t.Helper()
	times := s.answered[write]
	if len(times) < count {
		t.Errorf("%s was answered %d times, want %d", write, len(times), count)
	} else if times[count-1] > by {
		t.Errorf("%s was answered %d times after %s, want that by %s", write, count, times[count-1], by)
	}
}

func inSlowNamespace(write string) bool {
	return strings.HasPrefix(write, "POST slow") && strings.HasSuffix(write, "/pods")
}

// slowLoads returns pod creates in so many slow namespaces.
func slowLoads(namespaces, keys, writes int) (loads []load) {
	for i := range namespaces {
		loads = append(loads, load{namespace: fmt.Sprint("slow-", i), verb: effect.VerbCreate, keys: keys, writes: writes})
	}
	return loads
}

func TestOneBusyNamespaceUsesEveryWriter(t *testing.T) {
	server := &slowServer{}
	server.run(t, 0, time.Minute, load{namespace: "busy", verb: effect.VerbCreate, keys: 400, writes: 4})
	server.requireDone(t, "POST busy/pods", 1600, 1600/writers*usualLatency)
	if server.mostInFlight != writers {
		t.Errorf("%d requests were in flight, want %d", server.mostInFlight, writers)
	}
}

func TestALargeWorkloadDelaysASmallOneInItsNamespaceByOneRequest(t *testing.T) {
	const arrival = 15 * time.Millisecond
	server := &slowServer{}
	server.run(t, 0, time.Minute,
		load{namespace: "busy", verb: effect.VerbCreate, keys: 1, writes: 500},
		load{namespace: "busy", verb: effect.VerbDelete, keys: 1, writes: 1, after: arrival})
	server.requireDone(t, "DELETE busy/pod", 1, arrival+2*usualLatency)
}

func TestSlowNamespacesDelayNoOtherNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		slow    []load
		arrival time.Duration
	}{
		"40 workloads, as they begin":       {slowLoads(1, 40, 10), time.Millisecond},
		"40 workloads":                      {slowLoads(1, 40, 10), 15 * time.Second},
		"more keys than may send at a time": {slowLoads(1, 1000, 1), 15 * time.Second},
		"10 namespaces, as they begin":      {slowLoads(10, 40, 10), time.Millisecond},
		"200 namespaces":                    {slowLoads(200, 2, 10), 65 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			server := &slowServer{isSlow: inSlowNamespace}
			healthy := load{namespace: "healthy", verb: effect.VerbCreate, keys: 1, writes: 1, after: c.arrival}
			server.run(t, 0, c.arrival+time.Minute, append(c.slow, healthy)...)
			server.requireDone(t, "POST healthy/pods", 1, c.arrival+usualLatency)
		})
	}
}

func TestOneSlowAnswerDoesNotPutANamespaceBehindTheSlowOnes(t *testing.T) {
	const hiccup = 65 * time.Second
	const arrival = hiccup + webhookLatency + time.Second
	server := &slowServer{}
	server.isSlow = func(write string) bool {
		return inSlowNamespace(write) || write == "POST healthy/pods" && time.Since(server.start) == hiccup
	}
	server.run(t, 0, 2*time.Minute, append(slowLoads(100, 2, 10),
		load{namespace: "healthy", verb: effect.VerbCreate, keys: 1, writes: 3, after: hiccup},
		load{namespace: "healthy", verb: effect.VerbCreate, keys: 1, writes: 1, after: arrival})...)
	server.requireDone(t, "POST healthy/pods", 4, arrival+usualLatency)
}

func TestANamespaceKeepsItsThroughputAndItsEventsBesideASlowOne(t *testing.T) {
	const arrival = 2 * time.Second
	server := &slowServer{isSlow: inSlowNamespace}
	busy := load{namespace: "busy", verb: effect.VerbCreate, keys: 10, writes: writers, after: arrival}
	server.run(t, 0, 35*time.Second, append(slowLoads(1, 40, 10), busy)...)
	server.requireDone(t, "POST busy/pods", 10*writers, arrival+10*usualLatency)
	server.requireDone(t, "POST busy/events", 1, arrival+11*usualLatency)
	server.requireDone(t, "POST slow-0/pods", 3*writers, 3*webhookLatency+usualLatency)
}

func TestAWebhookThatIsNotQuiteSlowGetsOnlyHalfOfTheWriters(t *testing.T) {
	const latency = slowAfter - usualLatency
	for write, verb := range map[string]effect.Verb{"POST busy/pods": effect.VerbCreate, "POST busy/binding": effect.VerbBind} {
		server := &slowServer{isSlow: inSlowNamespace, slowLatency: latency}
		busy := load{namespace: "busy", verb: verb, keys: 10, writes: 50, after: latency - usualLatency}
		server.run(t, 0, 10*time.Second, append(slowLoads(1, 40, 10), busy)...)
		server.requireDone(t, write, 500, latency+500*usualLatency/(writers/2-1))
	}
}

func TestAClusterWideSlowWebhookDelaysNoBindAndNoEviction(t *testing.T) {
	for _, arrival := range []time.Duration{time.Millisecond, 5 * time.Second, 65 * time.Second} {
		server := &slowServer{isSlow: inSlowNamespace}
		bind := load{controller: 1, namespace: "slow-0", verb: effect.VerbBind, keys: 1, writes: 1, after: arrival}
		evict := load{namespace: "slow-0", verb: effect.VerbDelete, keys: 1, writes: 1, after: arrival}
		server.run(t, 0, 90*time.Second, append(slowLoads(300, 2, 5), bind, evict)...)
		server.requireDone(t, "POST slow-0/binding", 1, arrival+usualLatency)
		server.requireDone(t, "DELETE slow-0/pod", 1, arrival+usualLatency)
		// A request holds one of the API server's seats while a webhook runs. Muster's priority level has 98.
		if server.mostInFlight > 90 {
			t.Errorf("%d requests were in flight", server.mostInFlight)
		}
		for i := range 300 {
			server.requireDone(t, fmt.Sprintf("POST slow-%d/pods", i), 1, 90*time.Second)
		}
	}
}

func TestANamespaceGetsItsThroughputBackWhenItsWebhookRecovers(t *testing.T) {
	server := &slowServer{}
	server.isSlow = func(write string) bool {
		return write == "POST stuck/pods" || write == "POST mended/pods" && time.Since(server.start) < 5*time.Second
	}
	server.run(t, 0, time.Minute,
		load{namespace: "mended", verb: effect.VerbCreate, keys: 1, writes: 20 * writers},
		load{namespace: "stuck", verb: effect.VerbCreate, keys: 1, writes: 20 * writers, after: 2 * time.Second})
	server.requireDone(t, "POST mended/pods", 20*writers, webhookLatency+20*usualLatency)
}

func TestTheRateLimitIsSharedFairlyAndKept(t *testing.T) {
	const (
		qps      = 5
		interval = time.Second / qps
		duration = 2 * time.Minute
	)
	// The later bind arrives when events have stopped waiting for the writes.
	for _, arrival := range []time.Duration{10 * time.Second, 100 * time.Second} {
		server := &slowServer{}
		server.run(t, qps, duration,
			load{namespace: "busy", verb: effect.VerbCreate, keys: 200, writes: 5},
			load{controller: 1, namespace: "other", verb: effect.VerbBind, keys: 1, writes: 1, after: arrival})
		// One create is ahead of the bind, and an event may come before each of them.
		server.requireDone(t, "POST other/binding", 1, arrival+4*interval+usualLatency)
		requests := 0
		for _, times := range server.answered {
			requests += len(times)
		}
		if allowed := int(duration / interval); requests < allowed-1 || requests > allowed+1 {
			t.Errorf("%d requests were sent, want %d", requests, allowed)
		}
	}
}

func TestSlowResponsesDoNotPauseTheReadsOfOthers(t *testing.T) {
	var p pacer
	for range 100 {
		p.recordLatency(webhookLatency)
	}
	if pause := time.Duration(p.pause.Load()); pause > shortestPause {
		t.Errorf("reads pause for %s", pause)
	}
}
