package live

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// DefaultRequestTimeout is a little longer than the API server's own limit on a write, so the server usually answers
// first.
const DefaultRequestTimeout = 40 * time.Second

// Client sends writes and reads to an API server, in protobuf for the built-in kinds. It is safe for concurrent use.
type Client struct {
	byVersion map[schema.GroupVersion]*rest.RESTClient
	// timeout limits each request but those of a reflector. A page of a list is a request of its own.
	timeout time.Duration
}

// NewClient returns a client. Unless config sets a QPS it has no rate limit of its own, and the server's API
// Priority and Fairness sets the pace. A zero Timeout stands for DefaultRequestTimeout.
func NewClient(config *rest.Config) (*Client, error) {
	return newClient(config, scheme.Codecs.WithoutConversion())
}

func newClient(config *rest.Config, codecs runtime.NegotiatedSerializer) (*Client, error) {
	config = rest.CopyConfig(config)
	timeout := cmp.Or(config.Timeout, DefaultRequestTimeout)
	config.Timeout = 0 // The HTTP client would apply it to watches too.
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = codecs
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(config.QPS, max(config.Burst, 1))
	} else {
		config.QPS = -1
	}
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{byVersion: map[schema.GroupVersion]*rest.RESTClient{}, timeout: timeout}
	for _, kind := range cluster.AllKinds() {
		version := kind.GroupVersion()
		if c.byVersion[version] != nil {
			continue
		}
		c.byVersion[version], err = rest.RESTClientForConfigAndClient(configFor(kind, config), connection)
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// configFor returns a copy of the configuration for the API group and version of a kind.
func configFor(kind cluster.Kind, shared *rest.Config) *rest.Config {
	config := rest.CopyConfig(shared)
	if kind.Unstructured() {
		// The API server has no protobuf encoding for custom resources.
		config = dynamic.ConfigFor(shared)
	}
	config.GroupVersion = new(kind.GroupVersion())
	config.APIPath = "/apis"
	if kind.GroupVersion().Group == "" {
		config.APIPath = "/api"
	}
	return config
}

// request starts a request for a kind's resource. An empty namespace means all namespaces.
func (c *Client) request(method string, kind cluster.Kind, namespace string) *rest.Request {
	client := c.byVersion[kind.GroupVersion()]
	return client.Verb(method).NamespaceIfScoped(namespace, namespace != "").Resource(kind.Resource())
}

// Do sends one write, and returns the object in the response, if there is one.
func (c *Client) Do(ctx context.Context, w *effect.Write) (cluster.APIObject, error) {
	return decodeResponse(c.send(ctx, w))
}

// doForEngine is Do, but after a change it may return only the object's resourceVersion.
func (c *Client) doForEngine(ctx context.Context, w *effect.Write) (cluster.APIObject, error) {
	if w.Mutates() {
		return decodeResourceVersion(c.send(ctx, w))
	}
	return c.Do(ctx, w)
}

func (c *Client) send(ctx context.Context, w *effect.Write) rest.Result {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.requestFor(w).Do(ctx)
}

func (c *Client) requestFor(w *effect.Write) *rest.Request {
	kind := w.Ref.Kind
	namespace, name := w.Ref.Namespace, w.Ref.Name
	switch w.Verb {
	case effect.VerbCreate:
		return c.request("POST", kind, namespace).Param("fieldManager", effect.FieldManager).Body(w.Object)
	case effect.VerbPatch, effect.VerbPatchStatus:
		patch := EncodePatch(w)
		request := c.request("PATCH", kind, namespace).Name(name).
			Param("fieldManager", effect.FieldManager).
			Param("fieldValidation", metav1.FieldValidationIgnore).
			SetHeader("Content-Type", string(patch.Type)).
			Body(patch.Data)
		if w.Verb == effect.VerbPatchStatus {
			request.SubResource("status")
		}
		return request
	case effect.VerbDelete:
		return c.request("DELETE", kind, namespace).Name(name).Body(&metav1.DeleteOptions{
			Preconditions:      &metav1.Preconditions{UID: &w.UID},
			GracePeriodSeconds: w.GraceSeconds,
			PropagationPolicy:  w.Propagation,
		})
	case effect.VerbBind:
		return c.request("POST", kind, namespace).Name(name).SubResource("binding").Body(&corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: w.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: w.Node},
		})
	case effect.VerbRead, effect.VerbConfirm:
		return c.request("GET", kind, namespace).Name(name)
	default:
		panic(fmt.Sprintf("%s is not a request to the API server", w))
	}
}
