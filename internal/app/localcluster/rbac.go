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
)

// engineServiceAccount is whose certificate muster-apiserver leaves as pki/engine.crt.
const engineServiceAccount = "muster-up"

// engineConfig gives the engine the rights that it needs and no more, and returns its connection.
func (f Folder) engineConfig(ctx context.Context, engine registry.Config) (*rest.Config, error) {
	admin, err := f.RESTConfig()
	if err != nil {
		return nil, err
	}
	admin.QPS = -1
	client, err := rbacclient.NewForConfig(admin)
	if err != nil {
		return nil, err
	}
	rights := manager.RBACRulesFor(engine)
	for _, object := range rights.Objects(engineServiceAccount) {
		body, err := json.Marshal(object)
		if err == nil {
			resource := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind) + "s"
			err = client.RESTClient().Patch(types.ApplyPatchType).NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").
				Resource(resource).Name(object.GetName()).Param("fieldManager", "muster").Param("force", "true").Body(body).Do(ctx).Error()
		}
		if err != nil {
			return nil, fmt.Errorf("granting the controllers their rights: %w", err)
		}
	}
	config := rest.AnonymousClientConfig(admin)
	config.CertFile, config.KeyFile = f.path(pkiFolder, "engine.crt"), f.path(pkiFolder, "engine.key")
	return config, awaitPermissions(ctx, config, rights)
}

// awaitPermissions waits for the authorizer, which learns of new roles a moment after they are stored.
func awaitPermissions(ctx context.Context, config *rest.Config, rights manager.RBACRules) error {
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	for namespace, rules := range rights {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0],
		}}}
		if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			answer, err := client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return answer.Status.Allowed, err
		}); err != nil {
			return fmt.Errorf("the API server does not give the controllers their rights: %w", err)
		}
	}
	return nil
}
