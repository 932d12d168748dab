package localcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/app/manager"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// engineServiceAccount is the ServiceAccount in kube-system as which the controllers and scheduler connect.
// muster-apiserver issues its client certificate, pki/engine.crt.
const engineServiceAccount = "muster-up"

// engineConfig grants the engine's ServiceAccount only the permissions that its controllers need, and returns
// a client configuration for that account.
func (f Folder) engineConfig(ctx context.Context, engine registry.Config) (*rest.Config, error) {
	admin, err := f.RESTConfig()
	if err != nil {
		return nil, err
	}
	admin.QPS = -1 // This turns off client-side rate limiting.
	client, err := rbacclient.NewForConfig(admin)
	if err != nil {
		return nil, err
	}
	rules := manager.RBACRulesFor(engine)
	for _, object := range rules.Objects(engineServiceAccount) {
		if err := applyRBACObject(ctx, client.RESTClient(), object); err != nil {
			return nil, fmt.Errorf("granting the controllers their rights: %w", err)
		}
	}
	config := rest.AnonymousClientConfig(admin)
	config.CertFile = f.path(pkiFolder, "engine.crt")
	config.KeyFile = f.path(pkiFolder, "engine.key")
	return config, awaitPermissions(ctx, config, rules)
}

// applyRBACObject writes a role or a binding with server-side apply.
func applyRBACObject(ctx context.Context, client rest.Interface, object cluster.APIObject) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	resource := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind) + "s"
	return client.Patch(types.ApplyPatchType).
		NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").
		Resource(resource).
		Name(object.GetName()).
		Param("fieldManager", "muster").
		Param("force", "true").
		Body(body).
		Do(ctx).
		Error()
}

// awaitPermissions waits until the API server allows one request from each role. Its authorizer reads roles
// from a cache, so an engine that started as soon as they were stored could have its first requests forbidden.
func awaitPermissions(ctx context.Context, config *rest.Config, rulesByNamespace manager.RBACRules) error {
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	for namespace, rules := range rulesByNamespace {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0],
		}
		isAllowed := func(ctx context.Context) (bool, error) {
			response, err := client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return response.Status.Allowed, err
		}
		if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, isAllowed); err != nil {
			return fmt.Errorf("the API server does not give the controllers their rights: %w", err)
		}
	}
	return nil
}
