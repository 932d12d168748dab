package snapshot

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// TrimCustomResource removes, in place, what a plan does not read of a custom resource that it simulates. It leaves an
// object of any other kind alone.
func TrimCustomResource(object cluster.APIObject) {
	custom, isCustom := object.(*unstructured.Unstructured)
	if !isCustom {
		return
	}
	switch custom.GroupVersionKind().Group {
	case cluster.KindHTTPRoute.GroupVersion().Group:
		trimGatewayObject(custom)
	case cluster.KindNodePool.GroupVersion().Group:
		keepOnly(custom.Object["status"], "conditions")
	}
}

// trimGatewayObject takes a route or a BackendTLSPolicy. A route's filters and the values of its matches may hold tokens.
func trimGatewayObject(custom *unstructured.Unstructured) {
	spec := keepOnly(custom.Object["spec"], "parentRefs", "rules", "targetRefs")
	for _, item := range listIn(spec, "rules") {
		rule := keepOnly(item, "name", "matches", "backendRefs")
		for _, backend := range listIn(rule, "backendRefs") {
			keepOnly(backend, "group", "kind", "namespace", "name", "port", "weight")
		}
		for _, match := range listIn(rule, "matches") {
			for _, header := range listIn(keepOnly(match, "headers"), "headers") {
				keepOnly(header, "name")
			}
		}
	}
}

// keepOnly returns a decoded JSON object, from which it has removed all other fields. It returns nil for any other value.
func keepOnly(value any, names ...string) map[string]any {
	fields, _ := value.(map[string]any)
	maps.DeleteFunc(fields, func(name string, _ any) bool { return !slices.Contains(names, name) })
	return fields
}

func listIn(fields map[string]any, name string) []any {
	list, _ := fields[name].([]any)
	return list
}
