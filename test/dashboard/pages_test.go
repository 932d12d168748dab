package dashboard

import (
	"fmt"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/muster-k8s/muster/test/harness"
)

// markup would add an element, or run a script, on a page that failed to escape it.
const markup = `</title></textarea>"'><img src=x onerror=alert(1)>`

// untidyWorkloads has one that crashes, one that fits nowhere, one whose text is markup, and one in another namespace.
func untidyWorkloads() string {
	return strings.Replace(manifestOf("Deployment", "payments", "registry.example/team/payments:4.2.0", ""),
		"ready-after: 100ms", "outcome: image-pull-error", 1) +
		strings.Replace(manifestOf("Deployment", "search", "search:1", ""),
			"spec: {containers", "spec: {nodeSelector: {pool: fast}, containers", 1) +
		manifestOf("Deployment", "markup", markup, fmt.Sprintf("kubernetes.io/change-cause: %q", markup)) +
		manifestOf("StatefulSet", "db", "postgres:18", "") +
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: team-b}}\n" +
		strings.Replace(manifestOf("Deployment", "api", "api:1", ""), "name: api,", "name: api, namespace: team-b,", 1)
}

func TestPages(t *testing.T) {
	t.Parallel()
	browser := newBrowser(t)
	shared := harness.Up(t)
	ui := shared.StartDashboard()
	run := func(name string, test func(*harness.Cluster, *tab)) {
		t.Run(name, func(t *testing.T) { test(shared.ForSubtest(t), &tab{t: t, ctx: browser.ctx}) })
	}

	run("empty ones say what to do next", func(_ *harness.Cluster, page *tab) {
		for _, empty := range []struct{ name, path, text string }{
			{"workloads", "/", "kubectl create deployment"},
			{"rollout", "/workloads/default/deploy/absent", "It will appear here"},
			{"problems", "/problems", "try every loss"},
			{"plan", "/plan", "Paste what you are about to apply"},
			{"unknown", "/unknown", "See all workloads"},
		} {
			page.open(ui.URL(empty.path))
			page.await("main", empty.text)
			page.checkLayout(empty.name + "-empty")
		}
		page.awaitTrue(`location.href === "` + ui.Origin + `/unknown"`)
	})

	run("workloads are live, with trouble first", func(cluster *harness.Cluster, page *tab) {
		page.open(ui.URL("/"))
		cluster.Apply(untidyWorkloads())
		startRelease(cluster, "Deployment", "shop", twoPauses)
		page.await("tbody th a", "deploy/payments deploy/search deploy/shop sts/db deploy/markup deploy/api")
		page.await(".tallies", "2 in trouble 1 paused 3 at rest")
		page.await("tbody", "6 pods: Unschedulable", "6 pods: ImagePullBackOff")
		page.await("tbody tr:nth-child(3) .images", "shop:2, shop:1")
		page.checkLayout("workloads")

		page.fill("#search", "POSTGRES")
		page.awaitCount("tbody tr", 1)
		page.awaitTrue(`location.search === "?search=POSTGRES"`)
		page.do(chromedp.Reload())
		page.await("tbody", "sts/db")
		page.awaitCount("tbody tr", 1)
		page.open(ui.URL("/"))
		page.tabTo("#namespace")
		page.do(chromedp.KeyEvent("t"))
		page.awaitTrue(`location.search === "?namespace=team-b"`)
		page.awaitCount("tbody tr", 1)
		page.await("tbody", "deploy/api")
	})

	run("text from the cluster or the URL stays text", func(_ *harness.Cluster, page *tab) {
		escaped := url.QueryEscape(markup)
		for _, address := range []string{
			"/?search=" + escaped, "/workloads/default/deploy/markup", "/workloads/default/deploy/" + url.PathEscape(markup),
			"/problems?object=" + url.QueryEscape(path.Base(markup)), "/?namespace=" + escaped,
		} {
			page.open(ui.URL(address))
			page.await("main", "<img src=x onerror=alert(1)>")
			page.awaitCount("main img", 0)
		}
	})

	run("a cause is read, and its fix works", func(cluster *harness.Cluster, page *tab) {
		page.open(ui.URL("/problems"))
		page.await("#problems", "payments in default is stuck", "search in default is stuck", "shop in default is paused")
		page.checkLayout("problems")
		page.open(ui.URL("/workloads/default/deploy/search"))
		page.checkLayout("rollout-stuck")
		page.press("#why")
		page.awaitCount(".problem", 1)
		page.await(".tree", "cannot be placed", "pool=fast")
		page.await(".fixes li:has([data-copy])", "verified")
		cluster.Paste(page.copyFrom(".fixes"))
		page.await(".problem.good", "deploy/search")
	})

	run("what holds a release is shown", func(cluster *harness.Cluster, page *tab) {
		page.open(ui.URL("/?search=trouble"))
		cluster.Kubectl("annotate sts/db muster.dev/stepz=1")
		page.await("tbody", "sts/db", "Invalid annotation")
		cluster.Kubectl("annotate sts/db muster.dev/stepz-")

		page.open(ui.URL("/workloads/team-b/deploy/api"))
		cluster.Paste("kubectl rollout pause deploy/api -n team-b && kubectl set image deploy/api -n team-b app=api:2")
		page.await("#changes", "Not rolled out yet", "api:1 → api:2")
		page.checkLayout("rollout-spec-paused")
		cluster.Paste(page.copyFrom("#summary"))
		page.await("#history", "Revision 2")

		const check = `, muster.dev/checks: "errors: {query: errors, max: 0.01, every: 1s, after: 0s}"`
		cluster.Run(manifestOf("Deployment", "blind", "blind:1", twoPauses+check), "muster", "apply", "-f", "-")
		cluster.Kubectl("set image deploy/blind app=blind:2")
		page.open(ui.URL("/workloads/default/deploy/blind"))
		page.await("#checks", "Inconclusive", "no value")
		page.awaitCount("#checks circle, #promote:enabled", 0)
		page.checkLayout("rollout-inconclusive")
		cluster.Kubectl("delete deploy/blind")
	})

	run("plans are made", func(cluster *harness.Cluster, page *tab) {
		page.open(ui.URL("/plan"))
		page.fill("#manifests", "kind: [")
		page.press("#run")
		page.await("#mistake", "Nothing was planned: manifests:1")
		page.awaitTrue(`document.querySelector("#manifests").value === "kind: ["`)
		page.fill("#manifests", strings.Replace(manifestOf("StatefulSet", "db", "postgres:18", ""), "250m", "100", 1))
		page.press("#run")
		page.await("body", "STUCK", "sts/db", "cannot be placed")
		page.checkLayout("plan")
		cluster.Expect("statefulsets", "{.spec.template.spec.containers[0].resources.requests.cpu}", "250m")

		for _, plan := range []struct{ kind, field, value, command, text string }{
			{"drain", "#node", "node-1", "muster plan --drain=node-1", "Drain node-1"},
			{"loss", "#zone", "zone-b", "muster plan --lose-zone=zone-b", "zone-b"},
			{"upgrade", "#selector", "kubernetes.io/os=linux", "muster plan --upgrade=kubernetes.io/os=linux --max-surge=0", "upgrade"},
			{"resilience", "", "", "muster resilience", "scenarios"},
			{"headroom", "", "", "muster headroom", "deploy/api"},
		} {
			page.press(`.tabs a[href$="` + plan.kind + `"]`)
			page.awaitTrue(`location.search === "?kind=` + plan.kind + `"`)
			if plan.field != "" {
				page.fill(plan.field, plan.value)
			}
			page.press("#run")
			page.await("#result .command", plan.command)
			page.await("body:not([data-refresh])", plan.text)
			page.checkLayout("plan-" + plan.kind)
		}
		page.open(ui.URL("/plan"))
		page.press("#recent li:last-child a")
		page.await("body", "STUCK", "sts/db")
	})
}
