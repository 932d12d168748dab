package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// operatorChart has a Deployment that serves a mutating, a validating and a conversion webhook for Gadgets. It must
// be applied to the namespace gadgets, which it does not define.
var operatorChart = deployment("operator", "") + `---
{apiVersion: v1, kind: Service, metadata: {name: hooks}, spec: {selector: {app: operator}, ports: [{port: 443}]}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Gadget, plural: gadgets}
  versions:
  - {name: v1, served: true, storage: true,
    schema: &schema {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
  - {name: v2, served: true, storage: false, schema: *schema}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: gadgets, name: hooks}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- {name: default.example.com, admissionReviewVersions: [v1beta1], sideEffects: None,
  clientConfig: {service: {namespace: gadgets, name: hooks}},
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- {name: check.example.com, admissionReviewVersions: [v1], sideEffects: None,
  clientConfig: {service: {namespace: gadgets, name: hooks}},
  rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]}
`

func gadget(version, name string) string {
	return fmt.Sprintf("{apiVersion: example.com/%s, kind: Gadget, metadata: {name: %s}, size: 3}", version, name)
}

func TestWebhooksWhosePodsAreSimulated(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	chart := cluster.WriteFile("chart.yaml", operatorChart)
	cluster.Up("--ignore-webhooks", "-f", chart, "-n", "gadgets", "--create-namespace")
	cluster.Kubectl("rollout status -n gadgets deploy/operator")
	cluster.Muster("down", "--dir", cluster.Dir)

	resumed := requireExitCode(t, cluster, 0, "", "muster up --detach --dir "+cluster.Dir)
	requireContains(t, resumed, "Saved from an earlier start: --ignore-webhooks.")
	const warning = "Warning: passed over a webhook of the Service gadgets/hooks"
	requireContains(t, requireExitCode(t, cluster, 0, gadget("v2", "converted"), "muster apply -f -"), warning)
	cluster.Expect("gadgets.v1.example.com", "{.apiVersion}:{.size}", "example.com/v1:3")
	cluster.Expect("gadgets.v2.example.com", "{.apiVersion}:{.size}", "example.com/v2:3")
	cluster.Muster("down", "--dir", cluster.Dir)

	cluster.Up("--ignore-webhooks=false")
	const advice = `start the cluster with "muster up --ignore-webhooks"`
	requireContains(t, requireExitCode(t, cluster, 1, gadget("v1", "refused"), "muster apply -f -"), "default.example.com", advice)
	cluster.Kubectl("delete -n gadgets deploy/operator")
	harness.Eventually(t, func() error {
		refusal := cluster.Try(gadget("v1", "refused"), "kubectl", "create", "-f", "-").Stderr
		if !strings.Contains(refusal, "no endpoints available") || !strings.Contains(refusal, advice) {
			return fmt.Errorf("without its pods, the webhook gives %q", refusal)
		}
		return nil
	})
}
