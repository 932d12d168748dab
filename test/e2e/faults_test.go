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

var quickElection = []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=500ms"}

// releaseAll rolls out one workload of each kind, on four nodes, and checks every instant of it.
func releaseAll(t *testing.T, c *harness.Cluster, meanwhile func()) {
	t.Helper()
	const pods = 4
	manifests := deployment("web", "replicas: 4, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}") + "---" +
		workload("StatefulSet", "db", "replicas: 4", "") + "---" + workload("DaemonSet", "agent", "", "")
	watch := c.WatchPods("default")
	c.Muster("node", "add", fmt.Sprint("--count=", pods))
	c.Run(manifests, "muster", "apply", "-f", "-")
	watch.AwaitRest(t, func() error { return nil })
	watch.Reset()

	c.Apply(strings.NewReplacer("nginx:1", "nginx:2", "200ms", "1s").Replace(manifests))
	meanwhile()
	c.Expect("pods", imagePath+"/{..containerStatuses[0].ready}", times(3*pods, "nginx:2/true")...)
	inPlace := harness.Bounds{Floor: pods - 1, Ceiling: pods, Created: pods}
	watch.RequireBounds(t, map[string]harness.Bounds{"web": {Floor: pods - 1, Ceiling: pods + 1, Created: pods}, "db": inPlace, "agent": inPlace})
}

func TestTheLeaderIsKilledInTheMiddleOfARollout(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	leader := startMember(t, c, "*", quickElection...)
	leader.shows(t, "/metrics", leads("muster-controllers", 1), leads("kube-scheduler", 1))
	standby := startMember(t, c, "*", quickElection...)
	releaseAll(t, c, func() {
		c.Kubectl("wait pod/db-3 --for=jsonpath={.spec.containers[0].image}=nginx:2")
		_ = leader.Process.Kill()
		requireText(t, c.Kubectl("get pod/db-0 -o jsonpath="+imagePath), "nginx:1")
	})
	standby.shows(t, "/metrics", leads("muster-controllers", 1), leads("kube-scheduler", 1))
}

func TestRolloutsGetThroughAHostileNetwork(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	config, err := clientcmd.BuildConfigFromFlags("", c.Deploy("all"))
	if err != nil {
		t.Fatal(err)
	}
	server, _ := url.Parse(config.Host)
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(config); err != nil {
		t.Fatal(err)
	}
	faults := []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(_ http.ResponseWriter, r *http.Request) { // it lands, and the answer is lost
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
		func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(400 * time.Millisecond)
			forward.ServeHTTP(w, r)
		},
	}
	var mutex sync.Mutex
	dice, used := rand.New(rand.NewPCG(1, 0)), map[int]bool{}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		fault := dice.IntN(4 * len(faults))
		used[min(fault, len(faults))] = true
		mutex.Unlock()
		ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second) // which breaks every watch
		defer cancel()
		append(faults, forward.ServeHTTP)[min(fault, len(faults))](w, r.WithContext(ctx))
	}))
	t.Cleanup(proxy.Close)
	kubeconfig := c.Write("proxy", `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+proxy.URL+`"}}]}`)
	c.Start("muster", "run", "--kubeconfig", kubeconfig, "--controllers", "*", "--leader-elect-retry-period=500ms")
	c.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", namePath, "muster-controllers")

	releaseAll(t, c, func() {})
	mutex.Lock()
	defer mutex.Unlock()
	if len(used) <= len(faults) {
		t.Errorf("only the faults %v came up", used)
	}
}

func TestNobodyIsEvictedAfterTheAPIServerWasAway(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	member := startMember(t, c, "*")
	c.Muster("node", "add", "--count=3", "--zone=one")
	c.Run(workload("Deployment", "web", "replicas: 6", "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 0}]"), "muster", "apply", "-f", "-")
	pods := c.Get("pods", uidPath)

	c.Muster("down", "--dir", c.Dir)
	time.Sleep(time.Minute) // longer than a node's grace period
	c.Up("--bare")
	c.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	c.Expect("pods -l app=web", uidPath, pods...)
	c.Expect("events --field-selector reason=NodeNotReady", namePath)

	// Nor does an idle cluster get a write, from one heartbeat to the next.
	writes := func() []string {
		renewal := c.Get("lease -n kube-node-lease", "{.spec.renewTime}")
		harness.Eventually(t, func() error {
			if slices.Contains(c.Get("lease -n kube-node-lease", "{.spec.renewTime}"), renewal[0]) {
				return errors.New("no heartbeat")
			}
			return nil
		})
		page, _ := member.get(t, "/metrics")
		return regexp.MustCompile(`rest_client_requests_total.*method="(POST|PATCH|DELETE)".*`).FindAllString(page, -1)
	}
	c.WatchPods("default").AwaitRest(t, func() error { return nil })
	if before, after := writes(), writes(); len(before) == 0 || !slices.Equal(before, after) {
		t.Errorf("the writes went from %v to %v", before, after)
	}
	c.Expect("pods -l app=web", uidPath, pods...)
}

func TestAWebhookRefusesPodsAndThenAltersThem(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--nodes=0")
	var admits atomic.Bool
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: admits.Load(), Result: &metav1.Status{Message: "not \x1b[2Jtoday"}}
		review.Response.PatchType, review.Response.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(`[
			{"op": "add", "path": "/spec/initContainers", "value": [{"name": "mesh", "image": "mesh", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}]},
			{"op": "add", "path": "/metadata/labels/meshed", "value": "yes"}]`)
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(webhook.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	c.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: mesh}, webhooks: [{
		name: mesh.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`, webhook.URL, base64.StdEncoding.EncodeToString(authority)))
	harness.Eventually(t, func() error {
		if c.Try("", "kubectl", "run", "probe", "--image=app", "--dry-run=server").Status == 0 {
			return errors.New("the webhook is not in force")
		}
		return nil
	})

	c.Apply(deployment("refused", "replicas: 100"))
	c.Expect("deploy", `{.status.conditions[?(@.type=="ReplicaFailure")].reason}`, "FailedCreate")
	for _, command := range []string{"why", "why -o json", "rollout status deploy/refused --watch=false", "rollout list", "plan --add-nodes 0 -f -", "run --context muster --controllers * --dry-run"} {
		outcome := c.Try(deployment("refused", "replicas: 2"), "muster", strings.Fields(command)...)
		if text := outcome.Stdout + outcome.Stderr; strings.Contains(text, "\x1b") || strings.HasPrefix(command, "why") && !strings.Contains(text, "[2Jtoday") {
			t.Errorf("muster %s: %q", command, text)
		}
	}
	c.Kubectl("delete deploy/refused")

	admits.Store(true)
	releaseAll(t, c, func() {})
	c.Expect("pods", "{.metadata.labels.meshed}", times(12, "yes")...)
}
