package live

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Resource says where the API server serves a kind that is not registered.
type Resource struct {
	schema.GroupVersionResource
	Namespaced bool
}

// Discover finds the resource of a kind. Its error is NotFound if the API server does not serve the kind.
func (c *Client) Discover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	var served metav1.APIResourceList
	if _, err := c.getJSON(ctx, c.requestIn(kind.GroupVersion()), &served); err != nil {
		return Resource{}, err
	}
	for _, resource := range served.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return Resource{kind.GroupVersion().WithResource(resource.Name), resource.Namespaced}, nil
		}
	}
	return Resource{}, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: "kinds"}, kind.Kind)
}

// GetJSON returns one object. The namespace is ignored for a cluster-scoped resource.
func (c *Client) GetJSON(ctx context.Context, resource Resource, namespace, name string) ([]byte, error) {
	request := c.requestIn(resource.GroupVersion()).NamespaceIfScoped(namespace, resource.Namespaced)
	return c.getJSON(ctx, request.Resource(resource.Resource).Name(name), &metav1.TypeMeta{})
}

// EachJSON calls visit for each object of a resource across the cluster, and stops at its first error.
func (c *Client) EachJSON(ctx context.Context, resource Resource, visit func(data []byte) error) error {
	for next := ""; ; {
		request := c.requestIn(resource.GroupVersion()).Resource(resource.Resource).Param("limit", "250")
		if next != "" {
			request.Param("continue", next)
		}
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if _, err := c.getJSON(ctx, request, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		next = page.Metadata.Continue
		if next == "" {
			return nil
		}
	}
}

// requestIn starts a GET in any API group.
func (c *Client) requestIn(version schema.GroupVersion) *rest.Request {
	prefix := "/apis"
	if version.Group == "" {
		prefix = "/api"
	}
	client := c.byVersion[cluster.KindPod.GroupVersion()]
	return client.Get().AbsPath(prefix, version.Group, version.Version).SetHeader("Accept", runtime.ContentTypeJSON)
}

// getJSON sends a request, decodes the answer, and also returns it as it came.
func (c *Client) getJSON(ctx context.Context, request *rest.Request, into any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw() // Its error is the one above.
	if err := json.Unmarshal(data, into); err != nil {
		return nil, fmt.Errorf("the answer is not JSON from an API server: %w", err)
	}
	return data, nil
}
