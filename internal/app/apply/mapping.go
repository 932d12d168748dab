package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/muster-k8s/muster/internal/manifest"
)

// customResourceDefinition is as much of one as is needed to address its objects.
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

// mapToResources finds each object's resource and namespace.
func (a *applier) mapToResources(config *rest.Config, objects []manifest.Object) ([]item, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	// This leaves out, and does not fail on, an aggregated API that nothing serves.
	groups, err := restmapper.GetAPIGroupResources(client)
	if err != nil {
		return nil, fmt.Errorf("asking the cluster which kinds it has: %w", err)
	}
	served, defined := restmapper.NewDiscoveryRESTMapper(groups), mapperForCRDs(objects)

	items := make([]item, len(objects))
	for i, object := range objects {
		kind := object.GroupVersionKind()
		mapping, err := served.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			mapping, err = defined.RESTMapping(kind.GroupKind(), kind.Version)
			items[i].awaitsCRD = true
		}
		if err != nil {
			return nil, cmp.Or(object.Check(), object.FieldError("apiVersion", notServedError(kind, groups)))
		}
		if err := object.Settle(mapping.Scope.Name() != meta.RESTScopeNameRoot, a.Namespace, a.Enforced); err != nil {
			return nil, err
		}
		items[i].Object, items[i].resource = object, mapping.Resource
	}
	return items, nil
}

// mapperForCRDs maps the kinds that the input itself defines.
func mapperForCRDs(objects []manifest.Object) meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, object := range objects {
		var definition customResourceDefinition
		if object.GroupVersionKind().GroupKind() != crdKind ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &definition) != nil {
			continue
		}
		spec, scope := definition.Spec, meta.RESTScopeRoot
		if spec.Scope == "Namespaced" {
			scope = meta.RESTScopeNamespace
		}
		for _, version := range spec.Versions {
			in := schema.GroupVersion{Group: spec.Group, Version: version.Name}
			mapper.AddSpecific(in.WithKind(spec.Names.Kind), in.WithResource(spec.Names.Plural), in.WithResource(strings.ToLower(spec.Names.Kind)), scope)
		}
	}
	return mapper
}

func notServedError(kind schema.GroupVersionKind, groups []*restmapper.APIGroupResources) error {
	var others []string
	for _, group := range groups {
		version := group.Group.PreferredVersion
		for _, resource := range group.VersionedResources[version.Version] {
			if strings.EqualFold(resource.Kind, kind.Kind) && !strings.Contains(resource.Name, "/") {
				others = append(others, resource.Kind+" in "+version.GroupVersion)
			}
		}
	}
	if len(others) == 0 {
		return fmt.Errorf("the cluster has no kind %s in %s; if it is a custom resource, apply its definition too", kind.Kind, kind.GroupVersion())
	}
	slices.Sort(others)
	return fmt.Errorf("the cluster has no kind %s in %s; it has %s", kind.Kind, kind.GroupVersion(), strings.Join(others, " and "))
}
