package plan_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// randomMutations are what the webhook of a random cluster may do. Each can decide whether a pod runs.
var randomMutations = []string{
	"pod.containers=[{name: app}, {name: proxy, image: proxy, resources: {requests: {cpu: 700m}}}]",
	"pod.initContainers=[{name: native, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 300m}}}]",
	"pod.initContainers=[{name: setup, image: setup, resources: {requests: {cpu: 1500m}}}]",
	"pod.containers=[{name: app}, {name: unsized, image: logs}]",
	"pod.tolerations=[{key: pool, operator: Exists}]",
	"pod.nodeSelector={kubernetes.io/hostname: node-0}",
	"pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms=" +
		"[{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [node-1]}]}]",
	"labels={meshed: \"yes\"} pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution=" +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {meshed: \"yes\"}}}]",
}

// The oracle is the simulated cluster itself, whose webhook the plan never sees.
func TestAPlanPredictsWhatARandomWebhookDoes(t *testing.T) {
	const seeds = 40
	verdicts := map[plan.Verdict]int{}
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		setup := []string{
			"gates stock", "nodes 3 cpu=4", "apply node/node-2 spec.taints=[{key: pool, effect: NoSchedule}]",
			"apply limits/defaults spec.limits=[{type: Container, defaultRequest: {cpu: 200m}}]",
			fmt.Sprintf("apply quota/cpu spec.hard={requests.cpu: %d}", 4+random.IntN(8)),
			"apply mutatingwebhookconfiguration/mesh webhooks=[{name: inject, " + podRule + "}]",
		}
		for _, mutation := range randomMutations {
			if random.IntN(3) == 0 {
				setup = append(setup, "mutate app "+mutation)
			}
		}
		kind := []string{"deploy", "sts"}[random.IntN(2)]
		setup = append(setup, "apply "+kind+"/web cpu=500m", "wait 1m")
		name := []string{"web", "api"}[random.IntN(2)]
		change := fmt.Sprintf("%s/%s image=v2 replicas=%d cpu=%dm", kind, name, 1+random.IntN(4), 100+random.IntN(1000))

		session := transcript.NewSession(seed)
		script := strings.Join(append(setup, "propose "+change), "\n")
		if _, err := session.Run(script); err != nil {
			t.Fatal(err)
		}
		report, err := session.Plan()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := session.Run("apply " + change + "\nwait 30m"); err != nil {
			t.Fatal(err)
		}
		verdicts[report.Verdict]++
		workloads := transcript.Workloads(session.Sim.API)
		actual := workloads[slices.IndexFunc(workloads, func(w *transcript.Workload) bool { return w.Object.GetName() == name })]
		completes := actual.Count("v2", session.Sim.Now()).Available == int(*cluster.Replicas(actual.Object))
		if completes != (report.Verdict == plan.OK) && !report.TieBreak || len(report.Unmodelled) > 0 {
			t.Errorf("with seed %d, the rollout completes: %t\n%s\n%s", seed, completes, script, report.Text(0))
		}
	}
	if verdicts[plan.OK] < seeds/5 || verdicts[plan.GetsStuck] < seeds/5 {
		t.Errorf("the clusters are too much alike: %v", verdicts)
	}
}

// planFromEditedFile plans a Deployment's new template on the file that "muster snapshot" writes. Each match of edit
// in the file is first replaced by its first group.
func planFromEditedFile(t *testing.T, setup string, edit *regexp.Regexp) *plan.Report {
	t.Helper()
	session := transcript.NewSession(1)
	if _, err := session.Run("nodes 1\n" + setup + "\nwait 1m"); err != nil {
		t.Fatal(err)
	}
	whole, err := session.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	var file strings.Builder
	if err := whole.Write(&file); err != nil {
		t.Fatal(err)
	}
	if !edit.MatchString(file.String()) {
		t.Fatalf("the file has no %s", edit)
	}
	edited := edit.ReplaceAllString(file.String(), "$1")
	start, err := snapshot.Read("file", strings.NewReader(edited), func(int) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	const release = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {metadata: {labels: {v: b}}}}"
	request := newRequest(start)
	request.Manifests, err = manifest.Parse("release", strings.NewReader(release))
	if err != nil {
		t.Fatal(err)
	}
	report, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestASidecarFromAFileWithoutSecurityContextsPassesPodSecurity(t *testing.T) {
	const context = "{allowPrivilegeEscalation: false, runAsNonRoot: true, capabilities: {drop: [ALL]}, " +
		"seccompProfile: {type: RuntimeDefault}}"
	const setup = "apply ns/default labels={pod-security.kubernetes.io/enforce: restricted}\n" +
		"mutate app pod.containers=[{name: app}, {name: proxy, image: proxy, securityContext: " + context + "}]\n" +
		"apply web container.securityContext=" + context
	// The edit removes the header's field, and the sidecar's securityContext.
	older := regexp.MustCompile(`"securityContexts":true,|("name":"proxy","resources":\{\}),"securityContext":.*?Default"\}\}`)
	report := planFromEditedFile(t, setup, older)
	if text := report.Text(0); report.Verdict != plan.OK || !strings.Contains(text, "get the sidecar proxy, going by") {
		t.Errorf("the plan is:\n%s", text)
	}
}

func TestARefusalForAMissingAccountHoldsWhereAccountsCouldNotBeRead(t *testing.T) {
	report := planFromEditedFile(t, "apply web pod.serviceAccountName=absent", regexp.MustCompile(`"serviceaccounts",`))
	if text := report.Text(0); report.Verdict != plan.GetsStuck || len(report.Unmodelled) > 0 {
		t.Errorf("the plan is:\n%s", text)
	}
}
