package plan

import (
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// webhook is one entry of a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type webhook struct {
	webhookID
	// created is when its configuration was. The webhook has not seen any object that is older.
	created             time.Time
	rules               []admissionv1.RuleWithOperations
	namespaces, objects labels.Selector
	// failsClosed is set if a request is refused when the webhook cannot be called.
	failsClosed bool
	// hasConditions is set if matchConditions may keep a request from it. A plan does not evaluate those.
	hasConditions bool
	// service has no name if the webhook is called by URL, or the snapshot does not say.
	service cluster.Ref
}

// webhookID identifies a webhook before and after a change to its configuration.
type webhookID struct {
	mutating            bool
	configuration, name string
}

// listWebhooks returns the webhooks of every configuration, with the mutating ones first.
func listWebhooks(list func(cluster.Kind) []cluster.APIObject) (webhooks []*webhook) {
	for _, object := range slices.SortedFunc(slices.Values(list(cluster.KindMutatingWebhooks)), cluster.ByName) {
		for _, entry := range object.(*admissionv1.MutatingWebhookConfiguration).Webhooks {
			webhooks = append(webhooks, newWebhook(object, admissionv1.ValidatingWebhook{
				Name: entry.Name, ClientConfig: entry.ClientConfig, Rules: entry.Rules, FailurePolicy: entry.FailurePolicy,
				NamespaceSelector: entry.NamespaceSelector, ObjectSelector: entry.ObjectSelector, MatchConditions: entry.MatchConditions,
			}))
		}
	}
	for _, object := range slices.SortedFunc(slices.Values(list(cluster.KindValidatingWebhooks)), cluster.ByName) {
		for _, entry := range object.(*admissionv1.ValidatingWebhookConfiguration).Webhooks {
			webhooks = append(webhooks, newWebhook(object, entry))
		}
	}
	return webhooks
}

func newWebhook(configuration cluster.APIObject, entry admissionv1.ValidatingWebhook) *webhook {
	w := &webhook{
		webhookID:     webhookID{cluster.KindOf(configuration) == cluster.KindMutatingWebhooks, configuration.GetName(), entry.Name},
		created:       configuration.GetCreationTimestamp().Time,
		rules:         entry.Rules,
		namespaces:    webhookSelector(entry.NamespaceSelector),
		objects:       webhookSelector(entry.ObjectSelector),
		failsClosed:   ptr.Deref(entry.FailurePolicy, admissionv1.Fail) == admissionv1.Fail,
		hasConditions: len(entry.MatchConditions) > 0,
	}
	if service := entry.ClientConfig.Service; service != nil {
		w.service = cluster.Ref{Kind: cluster.KindService, Namespace: service.Namespace, Name: service.Name}
	}
	return w
}

// webhookSelector applies the API server's default, by which a missing selector selects everything.
func webhookSelector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	return cluster.Selector(selector)
}

// admissionRequest is what decides whether a write is sent to a webhook.
type admissionRequest struct {
	operation   admissionv1.OperationType
	kind        cluster.Kind
	subresource string
	namespace   string
	// stored is the Namespace itself, or nil if the snapshot does not have it.
	stored *corev1.Namespace
	labels map[string]string
}

// createRequest describes the creation of an object with the given labels.
func createRequest(get getFunc, kind cluster.Kind, namespace string, objectLabels map[string]string) admissionRequest {
	stored, _ := get(cluster.Ref{Kind: cluster.KindNamespace, Name: namespace}).(*corev1.Namespace)
	return admissionRequest{operation: admissionv1.Create, kind: kind, namespace: namespace, stored: stored, labels: objectLabels}
}

// getFunc returns an object of a snapshot or of a simulation, or nil.
type getFunc func(cluster.Ref) cluster.APIObject

// matches reports whether the webhook's rules and selectors cover a request.
func (w *webhook) matches(r admissionRequest) bool {
	return slices.ContainsFunc(w.rules, r.isCoveredBy) && w.objects.Matches(labels.Set(r.labels)) && w.matchesNamespace(r)
}

// matchesNamespace knows only the name of a namespace that is not in the snapshot. Any other label may match.
func (w *webhook) matchesNamespace(r admissionRequest) bool {
	if r.stored != nil {
		return w.namespaces.Matches(labels.Set(r.stored.Labels))
	}
	requirements, _ := w.namespaces.Requirements()
	return !slices.ContainsFunc(requirements, func(requirement labels.Requirement) bool {
		isAboutName := requirement.Key() == corev1.LabelMetadataName
		return isAboutName && !requirement.Matches(labels.Set{corev1.LabelMetadataName: r.namespace})
	})
}

// isCoveredBy ignores the rule's versions, because by default a request is converted to a version that the rule has.
func (r admissionRequest) isCoveredBy(rule admissionv1.RuleWithOperations) bool {
	coversResource := func(pattern string) bool {
		resource, subresource, _ := strings.Cut(pattern, "/")
		return (resource == "*" || resource == r.kind.Resource()) && (subresource == "*" || subresource == r.subresource)
	}
	return ptr.Deref(rule.Scope, admissionv1.AllScopes) != admissionv1.ClusterScope &&
		includes(rule.Operations, r.operation) &&
		includes(rule.APIGroups, r.kind.GroupVersion().Group) &&
		slices.ContainsFunc(rule.Resources, coversResource)
}

func includes[T ~string](patterns []T, value T) bool {
	return slices.Contains(patterns, "*") || slices.Contains(patterns, value)
}

// matching returns the webhooks that cover a request.
func matching(webhooks []*webhook, r admissionRequest) (matched []*webhook) {
	for _, w := range webhooks {
		if w.matches(r) {
			matched = append(matched, w)
		}
	}
	return matched
}

func hasWebhook(webhooks []*webhook, id webhookID) bool {
	return slices.ContainsFunc(webhooks, func(w *webhook) bool { return w.webhookID == id })
}
