package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestApply(t *testing.T) {
	onOneCluster(t, nil,
		subtest{"an invalid manifest is reported, and nothing is applied", applyInvalidManifests},
		subtest{"namespaces and CRDs are applied first", applyOrder},
		subtest{"--create-namespace creates the missing namespaces, and only those", applyCreateNamespace},
		subtest{"--create-namespace needs no right to namespaces that exist", applyCreateNamespaceWithFewRights},
		subtest{"a field of another manager needs --force-conflicts", applyConflict},
		subtest{"the exit status tells how a rollout ended", applyExitCodes},
		subtest{"a kustomization is built", applyKustomization},
		subtest{"an unavailable APIService does not block apply or deletion", applyWithUnavailableAPIService},
	)
}

// validConfigMap precedes each invalid manifest, to show that a failed apply creates nothing at all.
const validConfigMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander}}\n---"

func applyInvalidManifests(t *testing.T, cluster *harness.Cluster) {
	web := deployment("web", "")
	inNewNamespace := "\n{apiVersion: v1, kind: Namespace, metadata: {name: fresh}}\n---" +
		strings.Replace(web, "{name: web}", "{name: web, namespace: fresh}", 1)
	for _, test := range []struct{ manifest, want string }{
		{"\nkind: [", "standard input:3: "},
		{deployment("web", "replica: 3"), `standard input:11: Deployment web: unknown field "spec.replica"`},
		{deployment("web", "replicas: three"), "standard input:11: Deployment web: spec.replicas must be a whole number"},
		{deployment("web", "replicas: -1"), "standard input:11: Deployment web: spec.replicas: Invalid value: -1"},
		{strings.Replace(web, "apps/v1", "extensions/v1beta1", 1),
			"standard input:3: Deployment web: extensions/v1beta1 was removed in Kubernetes 1.16; use apps/v1"},
		{strings.Replace(web, "apps/v1", "v1", 1), "the cluster has no kind Deployment in v1; it has Deployment in apps/v1"},
		{"\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}", "if it is a custom resource, apply its definition too"},
		{strings.Replace(web, "{name: web}", "{name: web, namespace: nowhere}", 1),
			"standard input:5: Deployment web: there is no namespace nowhere, on the cluster or in the input; --create-namespace"},
		{strings.Replace(inNewNamespace, "matchLabels: {app: web}", "matchLabels: {app: other}", 1),
			"`selector` does not match template `labels`"},
	} {
		result := cluster.Try(validConfigMap+test.manifest, "muster", "apply", "-f", "-")
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, test.want) || result.Stdout != "" {
			t.Errorf("got %+v, want exit status 1 and %q", result, test.want)
		}
	}
	cluster.Expect("configmaps", namePath, "kube-root-ca.crt")
	cluster.Expect("namespaces --field-selector metadata.name=fresh", namePath)
}

// applyOrder lists a custom resource before the CRD and the namespace that it needs.
func applyOrder(t *testing.T, cluster *harness.Cluster) {
	const manifest = `
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}, size: 1}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
`
	for _, change := range []string{"created", "unchanged"} {
		want := "namespace/shop " + change +
			"\ncustomresourcedefinition.apiextensions.k8s.io/widgets.example.com " + change +
			"\nwidget.example.com/w " + change
		if got := cluster.Run(manifest, "muster", "apply", "-f", "-"); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
	mistyped := cluster.Try(strings.Replace(manifest, "size: 1}", "sise: 1}", 1), "muster", "apply", "-f", "-")
	requireContains(t, mistyped.Stderr, `standard input:2: Widget w: unknown field "sise"`)
}

func configMapIn(namespace string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: '" + namespace + "'}}\n---\n"
}

func applyCreateNamespace(t *testing.T, cluster *harness.Cluster) {
	const apply = "muster apply --create-namespace -f -"
	const mistyped = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: one}, date: {}}"
	for manifest, want := range map[string]string{
		configMapIn("one") + mistyped:            `standard input:3: ConfigMap other: unknown field "date"`,
		configMapIn("one") + configMapIn("Tw_o"): "standard input:3: ConfigMap settings: creating the namespace Tw_o: ",
	} {
		requireContains(t, requireExitCode(t, cluster, 1, manifest, apply), want, "Nothing was applied")
	}
	cluster.Expect("namespaces --field-selector metadata.name=one", namePath)

	const labelled = "{apiVersion: v1, kind: Namespace, metadata: {name: two, labels: {team: a}}}"
	for _, step := range []struct{ manifest, flags, want string }{
		{configMapIn("one") + configMapIn("two") + labelled, "",
			"namespace/one created\nnamespace/two created\nconfigmap/settings created\nconfigmap/settings created\n"},
		{configMapIn("two"), "", "configmap/settings unchanged\n"},
		{configMapIn(""), "-n three", "namespace/three created\nconfigmap/settings created\n"},
		{labelled, "-n four", "namespace/four created\nnamespace/two unchanged\n"},
	} {
		words := strings.Fields(apply + " " + step.flags)
		if got := cluster.Try(step.manifest, words[0], words[1:]...); got.Stdout != step.want || got.ExitCode != 0 {
			t.Errorf("%s%s: got %+v, want\n%s", step.manifest, step.flags, got, step.want)
		}
	}
	cluster.Expect("namespaces -l team=a", namePath, "two")
}

func applyCreateNamespaceWithFewRights(t *testing.T, cluster *harness.Cluster) {
	cluster.Kubectl("create namespace tenant")
	cluster.Kubectl("create role writer -n tenant --verb=* --resource=configmaps")
	cluster.Kubectl("create rolebinding writer -n tenant --role=writer --user=tenant")
	kubeconfig := cluster.WriteFile("tenant.kubeconfig", cluster.Kubectl("config view --raw"))
	user := cluster.Kubectl("config view -o jsonpath={.users[0].name}")
	cluster.Kubectl("config set --kubeconfig " + kubeconfig + " users." + user + ".act-as tenant")
	args := []string{"apply", "--create-namespace", "-f", "-", "--kubeconfig", kubeconfig}
	// The authorizer sees a new RoleBinding only after a short delay.
	harness.Eventually(t, func() error { return cluster.Try(configMapIn("tenant"), "muster", args...).Err() })
	refused := cluster.Try(configMapIn("elsewhere"), "muster", args...)
	requireContains(t, refused.Stderr, `User "tenant" cannot`, "Nothing was applied")
}

func applyConflict(t *testing.T, cluster *harness.Cluster) {
	manifest := deployment("shared", "replicas: 1")
	cluster.Run(manifest, "muster", "apply", "-f", "-")
	cluster.Kubectl("scale deploy/shared --replicas=2")
	requireContains(t, cluster.Try(manifest, "muster", "apply", "-f", "-").Stderr,
		"standard input:10: ", "spec.replicas", "--force-conflicts")
	requireContains(t, cluster.Run(manifest, "muster", "apply", "-f", "-", "--force-conflicts"),
		"deploy/shared: complete, 1 of 1 available")
}

func applyExitCodes(t *testing.T, cluster *harness.Cluster) {
	pending := workload("Deployment", "pending", "", "nodeSelector: {disk: tape}")
	for _, test := range []struct {
		manifest, flag string
		want           int
	}{
		{pending, "--wait=false", 0},
		{pending, "--timeout=300ms", harness.ExitStuck},
		{deployment("paused", "paused: true"), "--wait", harness.ExitPaused},
	} {
		result := cluster.Try(test.manifest, "muster", "apply", "-f", "-", test.flag)
		if result.ExitCode != test.want {
			t.Errorf("%s: got %+v, want exit status %d", test.flag, result, test.want)
		}
		requireContains(t, result.Stderr, `to context "muster"`)
	}
}

func applyKustomization(t *testing.T, cluster *harness.Cluster) {
	folder := t.TempDir()
	files := map[string]string{
		"web.yaml":           deployment("web", ""),
		"kustomization.yaml": "resources: [web.yaml]\nnamePrefix: built-\n",
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	requireContains(t, cluster.Muster("apply", "-k", folder), "deploy/built-web: complete")
}

// applyWithUnavailableAPIService breaks discovery for one API group. Neither "muster apply" nor the garbage
// collector may depend on discovery being complete.
func applyWithUnavailableAPIService(_ *testing.T, cluster *harness.Cluster) {
	const apiService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example.com},
  spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
    service: {name: dead, namespace: default}}}`
	cluster.Run(apiService, "muster", "apply", "-f", "-")
	cluster.Expect("apiservices --field-selector metadata.name=v1.dead.example.com", "{.status.conditions[0].status}", "False")
	cluster.Run(deployment("after", ""), "muster", "apply", "-f", "-")
	cluster.Kubectl("delete deploy/after")
	cluster.Expect("pods -l app=after", namePath)
}
