package manager

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// RBACRules are the least that Run needs, by namespace. Those under "" are for the whole cluster.
type RBACRules map[string][]rbacv1.PolicyRule

// RBACRulesFor works them out from what the controllers watch and write.
func RBACRulesFor(config registry.Config) RBACRules {
	clusterWide, nodeLeases := permissions{}, permissions{}
	grant := func(kind cluster.Kind, subresource string, verbs ...string) {
		if kind == cluster.KindLease {
			nodeLeases.add(kind.GroupResource(), subresource, verbs...)
		} else {
			clusterWide.add(kind.GroupResource(), subresource, verbs...)
		}
	}
	for _, c := range config.Build(cluster.NewView()) {
		for _, kind := range c.Watches() {
			grant(kind, "", "get", "list", "watch")
		}
	}
	clusterWide.add(corev1.Resource("events"), "", "create", "patch")
	leases := sets.New[string]()
	for _, name := range config.Controllers {
		leases.Insert(defaultLease(config, name).Name)
		for kind, verbs := range name.Writes() {
			for _, verb := range verbs {
				subresource, apiVerb := rbacVerb(verb)
				grant(kind, subresource, apiVerb)
			}
			if registry.ControllerFor(kind) == name {
				grant(kind, "finalizers", "update") // admission may ask for it, on account of blockOwnerDeletion
			}
		}
		if name == registry.Scheduler {
			clusterWide.add(schema.GroupResource{Group: "resource.k8s.io", Resource: "deviceclasses"}, "", "list")
		}
	}
	lease := rbacv1.PolicyRule{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}}
	create, renew := lease, lease // RBAC cannot limit a create to a name
	create.Verbs, renew.Verbs, renew.ResourceNames = []string{"create"}, []string{"get", "update"}, sets.List(leases)
	rules := RBACRules{"": clusterWide.rules(), metav1.NamespaceSystem: {create, renew}}
	if len(nodeLeases) > 0 {
		rules[corev1.NamespaceNodeLease] = nodeLeases.rules()
	}
	return rules
}

func rbacVerb(verb effect.Verb) (subresource, apiVerb string) {
	switch verb {
	case effect.VerbBind:
		return "binding", "create"
	case effect.VerbPatchStatus:
		return "status", "patch"
	default:
		return "", verb.String()
	}
}

// permissions holds the verbs for each resource.
type permissions map[schema.GroupResource]sets.Set[string]

func (g permissions) add(resource schema.GroupResource, subresource string, verbs ...string) {
	resource.Resource = strings.TrimSuffix(resource.Resource+"/"+subresource, "/")
	g[resource] = g[resource].Clone().Insert(verbs...)
}

// rules puts together the resources of a group that have the same verbs.
func (g permissions) rules() (rules []rbacv1.PolicyRule) {
	for _, resource := range slices.SortedFunc(maps.Keys(g), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}) {
		verbs := sets.List(g[resource])
		i := slices.IndexFunc(rules, func(r rbacv1.PolicyRule) bool {
			return r.APIGroups[0] == resource.Group && slices.Equal(r.Verbs, verbs)
		})
		if i < 0 {
			i, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Verbs: verbs})
		}
		rules[i].Resources = append(rules[i].Resources, resource.Resource)
	}
	return rules
}

// Objects returns the roles and bindings that give the rights to a service account of kube-system, and are named after it.
func (r RBACRules) Objects(account string) (objects []cluster.APIObject) {
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: account}}
	of := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	for _, namespace := range slices.Sorted(maps.Keys(r)) {
		meta, role := metav1.ObjectMeta{Namespace: namespace, Name: account}, rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: account}
		if namespace != "" {
			objects = append(objects, &rbacv1.Role{TypeMeta: of(role.Kind), ObjectMeta: meta, Rules: r[namespace]},
				&rbacv1.RoleBinding{TypeMeta: of("RoleBinding"), ObjectMeta: meta, RoleRef: role, Subjects: subjects})
			continue
		}
		role.Kind = "ClusterRole"
		objects = append(objects, &rbacv1.ClusterRole{TypeMeta: of(role.Kind), ObjectMeta: meta, Rules: r[namespace]},
			&rbacv1.ClusterRoleBinding{TypeMeta: of("ClusterRoleBinding"), ObjectMeta: meta, RoleRef: role, Subjects: subjects})
	}
	return objects
}
