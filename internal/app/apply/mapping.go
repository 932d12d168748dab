package apply

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/muster-k8s/muster/internal/manifest"
)

// customResourceDefinition has the few fields of a CRD that this package reads.
type customResourceDefinition struct {
	Spec struct {
		Group string `json:"group"`
		Scope string `json:"scope"`
		Names struct {
			Kind   string `json:"kind"`
			Plural string `json:"plural"`
		} `json:"names"`
		Versions []struct {
			Name string `json:"name"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// mapToResources finds each object's API resource, through discovery or a CRD in the input, and sets its
// namespace.
func (a *applier) mapToResources(config *rest.Config, objects []manifest.Object) ([]item, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	// Discovery skips an aggregated API whose server is down, and returns no error for it.
	groups, err := restmapper.GetAPIGroupResources(client)
	if err != nil {
		return nil, fmt.Errorf("asking the cluster which kinds it has: %w", err)
	}
	served := restmapper.NewDiscoveryRESTMapper(groups)
	definedInInput := mapperForCRDs(objects)

	items := make([]item, len(objects))
	for i, object := range objects {
		kind := object.GroupVersionKind()
		mapping, err := served.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			mapping, err = definedInInput.RESTMapping(kind.GroupKind(), kind.Version)
			items[i].awaitsCRD = true
		}
		if err != nil {
			// Check recognizes a removed API version, and names its replacement.
			if err := object.Check(); err != nil {
				return nil, err
			}
			return nil, object.FieldError("apiVersion", unmappedError(client, kind, groups))
		}
		namespaced := mapping.Scope.Name() != meta.RESTScopeNameRoot
		if err := object.PrepareForApply(namespaced, a.Namespace, a.EnforceNamespace); err != nil {
			return nil, err
		}
		items[i].Object = object
		items[i].resource = mapping.Resource
	}
	return items, nil
}

// mapperForCRDs returns a RESTMapper for the kinds that the CustomResourceDefinitions among the objects define.
func mapperForCRDs(objects []manifest.Object) meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() != crdKind {
			continue
		}
		var crd customResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
			continue // The API server rejects a malformed CRD in the dry run.
		}
		scope := meta.RESTScopeRoot
		if crd.Spec.Scope == "Namespaced" {
			scope = meta.RESTScopeNamespace
		}
		names := crd.Spec.Names
		for _, version := range crd.Spec.Versions {
			groupVersion := schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}
			plural := groupVersion.WithResource(names.Plural)
			singular := groupVersion.WithResource(strings.ToLower(names.Kind))
			mapper.AddSpecific(groupVersion.WithKind(names.Kind), plural, singular, scope)
		}
	}
	return mapper
}

// unmappedError asks for the kind's API version again, because discovery says nothing of a request that failed, and
// the kind may well exist.
func unmappedError(
	client *discovery.DiscoveryClient, kind schema.GroupVersionKind, groups []*restmapper.APIGroupResources,
) error {
	_, err := client.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot read which kinds the cluster has in %s: %w", kind.GroupVersion(), err)
	}
	return notServedError(kind, groups)
}

// notServedError reports an unknown kind, and suggests the API versions in which the cluster has a kind of
// that name.
func notServedError(kind schema.GroupVersionKind, groups []*restmapper.APIGroupResources) error {
	var others []string
	for _, group := range groups {
		version := group.Group.PreferredVersion
		for _, resource := range group.VersionedResources[version.Version] {
			isSubresource := strings.Contains(resource.Name, "/")
			if strings.EqualFold(resource.Kind, kind.Kind) && !isSubresource {
				others = append(others, resource.Kind+" in "+version.GroupVersion)
			}
		}
	}
	if len(others) == 0 {
		return fmt.Errorf("the cluster has no kind %s in %s; if it is a custom resource, apply its definition too",
			kind.Kind, kind.GroupVersion())
	}
	slices.Sort(others)
	return fmt.Errorf("the cluster has no kind %s in %s; it has %s",
		kind.Kind, kind.GroupVersion(), strings.Join(others, " and "))
}
