package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-k8s/muster/test/harness"
)

var fastLeaderElection = []string{
	"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=500ms",
}

// rollOutEveryKind adds four nodes and updates a Deployment, a StatefulSet and a DaemonSet on them. It calls
// meanwhile once the update is applied, and checks that maxSurge and maxUnavailable held throughout.
func rollOutEveryKind(t *testing.T, cluster *harness.Cluster, meanwhile func()) {
	t.Helper()
	const pods = 4
	manifests := deployment("web", "replicas: 4, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}") + "---" +
		workload("StatefulSet", "db", "replicas: 4", "") + "---" + workload("DaemonSet", "agent", "", "")
	podWatch := cluster.WatchPods("default")
	cluster.Muster("node", "add", fmt.Sprint("--count=", pods))
	cluster.Run(manifests, "muster", "apply", "-f", "-")
	podWatch.AwaitQuiet(t, func() error { return nil })
	podWatch.Reset()

	cluster.Apply(strings.NewReplacer("nginx:1", "nginx:2", "200ms", "1s").Replace(manifests))
	meanwhile()
	cluster.Expect("pods", imagePath+"/{..containerStatuses[0].ready}", repeat(3*pods, "nginx:2/true")...)
	noSurge := harness.Bounds{MinReady: pods - 1, MaxActive: pods, Created: pods}
	podWatch.RequireBounds(t, map[string]harness.Bounds{
		"web":   {MinReady: pods - 1, MaxActive: pods + 1, Created: pods},
		"db":    noSurge,
		"agent": noSurge,
	})
}

func TestRolloutsKeepTheirBoundsWhenTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	leader := startReplica(t, cluster, "*", fastLeaderElection...)
	leader.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 1), leaderMetric("kube-scheduler", 1))
	standby := startReplica(t, cluster, "*", fastLeaderElection...)
	rollOutEveryKind(t, cluster, func() {
		// "kubectl wait" would fail if it started while the pod was being replaced.
		cluster.Expect("pods --field-selector metadata.name=db-3", imagePath, "nginx:2")
		_ = leader.Process.Kill()
		// db-0 is updated last, so its old image shows that the leader died in the middle of the rollout.
		requireContains(t, cluster.Kubectl("get pod/db-0 -o jsonpath="+imagePath), "nginx:1")
	})
	standby.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 1), leaderMetric("kube-scheduler", 1))
}

// newAPIServerProxy returns a proxy that forwards requests to the kubeconfig's server, with its credentials.
func newAPIServerProxy(t *testing.T, kubeconfig string) *httputil.ReverseProxy {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	server, _ := url.Parse(config.Host)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.FlushInterval = -1 // Watch events are passed on at once.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	if err != nil {
		t.Fatal(err)
	}
	return proxy
}

// networkFaults returns one handler for each way in which a request can fail or be delayed.
func networkFaults(forward http.Handler) []http.HandlerFunc {
	return []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		// The connection drops before the request reaches the server.
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		// The request succeeds, but its response is lost.
		func(_ http.ResponseWriter, r *http.Request) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
		func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(400 * time.Millisecond)
			forward.ServeHTTP(w, r)
		},
	}
}

func TestRolloutsCompleteOnAnUnreliableNetwork(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	forward := newAPIServerProxy(t, cluster.Deploy("all"))
	faults := networkFaults(forward)
	var mutex sync.Mutex
	random := rand.New(rand.NewPCG(1, 0))
	used := map[int]bool{}
	handlers := append(slices.Clone(faults), forward.ServeHTTP)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		// A quarter of the requests get a fault. The last handler forwards the others.
		chosen := min(random.IntN(4*len(faults)), len(faults))
		used[chosen] = true
		mutex.Unlock()
		// This timeout also breaks every watch after three seconds.
		ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
		defer cancel()
		handlers[chosen](w, r.WithContext(ctx))
	}))
	t.Cleanup(proxy.Close)
	kubeconfig := cluster.WriteFile("proxy", `{apiVersion: v1, kind: Config, current-context: c, `+
		`contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+proxy.URL+`"}}]}`)
	cluster.Start("muster", "run", "--kubeconfig", kubeconfig, "--controllers", "*", "--leader-elect-retry-period=500ms")
	cluster.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", namePath, "muster-controllers")

	rollOutEveryKind(t, cluster, func() {})
	mutex.Lock()
	defer mutex.Unlock()
	if len(used) <= len(faults) {
		t.Errorf("only the faults %v came up", used)
	}
}

// reservePort keeps other tests from getting a stopped server's address. It closes each connection at once.
func reservePort(t *testing.T, address string) (release func()) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			_ = connection.Close()
		}
	}()
	return func() { _ = listener.Close() }
}

func TestNoPodIsEvictedAfterAnAPIServerOutage(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	muster := startReplica(t, cluster, "*")
	cluster.Muster("node", "add", "--count=3", "--zone=one")
	const evictAtOnce = "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 0}]"
	cluster.Run(workload("Deployment", "web", "replicas: 6", evictAtOnce), "muster", "apply", "-f", "-")
	pods := cluster.Get("pods", uidPath)

	cluster.Muster("down", "--dir", cluster.Dir)
	release := reservePort(t, cluster.Client.RESTClient().Get().URL().Host)
	time.Sleep(time.Minute) // This is longer than --node-monitor-grace-period.
	release()
	cluster.Up("--bare")
	cluster.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	cluster.Expect("pods -l app=web", uidPath, pods...)
	cluster.Expect("events --field-selector reason=NodeNotReady", namePath)

	// An idle cluster gets no POST, PATCH or DELETE from Muster between one node heartbeat and the next.
	writesAfterHeartbeat := func() []string {
		renewal := cluster.Get("lease -n kube-node-lease", "{.spec.renewTime}")
		harness.Eventually(t, func() error {
			if slices.Contains(cluster.Get("lease -n kube-node-lease", "{.spec.renewTime}"), renewal[0]) {
				return errors.New("no heartbeat")
			}
			return nil
		})
		page, _ := muster.get(t, "/metrics")
		return regexp.MustCompile(`rest_client_requests_total.*method="(POST|PATCH|DELETE)".*`).FindAllString(page, -1)
	}
	cluster.WatchPods("default").AwaitQuiet(t, func() error { return nil })
	before := writesAfterHeartbeat()
	after := writesAfterHeartbeat()
	if len(before) == 0 || !slices.Equal(before, after) {
		t.Errorf("the writes went from %v to %v", before, after)
	}
	cluster.Expect("pods -l app=web", uidPath, pods...)
}

// sidecarPatch mutates a pod as a service mesh does: it adds a sidecar container and a label.
const sidecarPatch = `[
	{"op": "add", "path": "/spec/initContainers",
		"value": [{"name": "mesh", "image": "mesh", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}]},
	{"op": "add", "path": "/metadata/labels/meshed", "value": "yes"}]`

// webhookConfiguration is a format that takes the webhook's URL and its CA bundle.
const webhookConfiguration = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
		metadata: {name: mesh}, webhooks: [{
		name: mesh.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`

func TestAWebhookMayRejectOrMutatePods(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--nodes=0")
	var admits atomic.Bool
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{
			UID:       review.Request.UID,
			Allowed:   admits.Load(),
			Result:    &metav1.Status{Message: "not \x1b[2Jtoday"},
			PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch:     []byte(sidecarPatch),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(webhook.Close)
	caBundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	cluster.Apply(fmt.Sprintf(webhookConfiguration, webhook.URL, base64.StdEncoding.EncodeToString(caBundle)))
	harness.Eventually(t, func() error {
		if cluster.Try("", "kubectl", "run", "probe", "--image=app", "--dry-run=server").ExitCode == 0 {
			return errors.New("the webhook is not in force")
		}
		return nil
	})

	// The webhook's message contains a terminal escape sequence. No command may print the escape character, and
	// "why" must still show the rest of the message.
	cluster.Apply(deployment("refused", "replicas: 100"))
	cluster.Expect("deploy", `{.status.conditions[?(@.type=="ReplicaFailure")].reason}`, "FailedCreate")
	for _, command := range []string{
		"why", "why -o json", "rollout status deploy/refused --watch=false", "rollout list",
		"plan --add-nodes 0 -f -", "run --context muster --controllers * --dry-run",
	} {
		result := cluster.Try(deployment("refused", "replicas: 2"), "muster", strings.Fields(command)...)
		output := result.Stdout + result.Stderr
		hasEscape := strings.Contains(output, "\x1b")
		lacksMessage := strings.HasPrefix(command, "why") && !strings.Contains(output, "[2Jtoday")
		if hasEscape || lacksMessage {
			t.Errorf("muster %s: %q", command, output)
		}
	}
	cluster.Kubectl("delete deploy/refused")

	admits.Store(true)
	rollOutEveryKind(t, cluster, func() {})
	cluster.Expect("pods", "{.metadata.labels.meshed}", repeat(12, "yes")...)
}
