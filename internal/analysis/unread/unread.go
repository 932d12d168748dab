// Package unread describes what a command needed from a cluster and could not read. "muster why", "muster plan" and
// snapshots all report it in this form. Start at [Item].
package unread

import (
	"fmt"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// Reason is why a read failed. Scripts depend on the values, and snapshots store them.
type Reason string

// The reasons.
const (
	// Forbidden means that the user lacks the permission.
	Forbidden Reason = "Forbidden"
	// Unauthorized means that the API server did not accept the credentials.
	Unauthorized Reason = "Unauthorized"
	// NotFound means that the API server does not serve the resource, or has no object of that name.
	NotFound Reason = "NotFound"
	// Timeout means that the answer did not arrive in time.
	Timeout Reason = "Timeout"
	// Failed is any other error.
	Failed Reason = "Failed"
	// NotInSnapshot means that a snapshot lacks the resource, and does not say why.
	NotInSnapshot Reason = "NotInSnapshot"
)

// Target is what a request asks for: one object, or a list if Name is empty.
type Target struct {
	// Resource is spelled as in an RBAC rule.
	Resource string `json:"resource"`
	// Namespace is empty for a cluster-scoped resource, and for a list across the cluster.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// List returns the target of a list in a namespace, or across the cluster if that is "".
func List(kind cluster.Kind, namespace string) Target {
	if !kind.Namespaced() {
		namespace = ""
	}
	return Target{Resource: kind.Resource(), Namespace: namespace}
}

// Object returns the target of a get.
func Object(ref cluster.Ref) Target {
	return Target{Resource: ref.Kind.Resource(), Namespace: ref.Namespace, Name: ref.Name}
}

// request returns a phrase such as "list pods in namespace shop".
func (t Target) request() string {
	request := "list " + t.Resource
	if t.Name != "" {
		request = "get " + t.Resource + "/" + t.Name
	}
	switch {
	case t.Namespace != "":
		return request + " in namespace " + t.Namespace
	case t.Name == "":
		return request + " across the cluster"
	default:
		return request
	}
}

// Item is one read that failed. Scripts depend on its JSON fields.
type Item struct {
	Target
	Reason Reason `json:"reason"`
	// Message is a clause with no initial capital and no full stop, such as "you may not list nodes across the cluster".
	Message string `json:"message"`
}

// FromCluster returns the item for a request that this command made. The detail is the error's own text.
func FromCluster(target Target, reason Reason, detail string) Item {
	var message string
	switch reason {
	case Forbidden:
		message = "you may not " + target.request()
	case Unauthorized:
		message = "the API server did not accept the credentials for a request to " + target.request()
	case Timeout:
		message = "the API server did not answer in time when asked to " + target.request()
	default:
		message = fmt.Sprintf("a request to %s failed: %s", target.request(), detail)
	}
	return Item{Target: target, Reason: reason, Message: message}
}

// FromSnapshot returns the item for a kind that could not be listed when a snapshot was taken.
func FromSnapshot(kind cluster.Kind, reason Reason) Item {
	message := "the snapshot has no " + kind.Resource()
	switch reason {
	case Forbidden:
		message += ", because the user who took it was not allowed to list them"
	case NotFound:
		message += ", because the API server did not serve them"
	default:
	}
	return Item{Target: List(kind, ""), Reason: reason, Message: message}
}

// Messages returns a message for each item. Items of one resource that failed for the same reason share one, since a
// missing permission can give an item for every namespace or pod.
func Messages(items []Item) []string {
	type group struct {
		resource string
		reason   Reason
	}
	var firsts []Item
	counts := map[group]int{}
	for _, item := range items {
		key := group{item.Resource, item.Reason}
		if counts[key] == 0 {
			firsts = append(firsts, item)
		}
		counts[key]++
	}
	var messages []string
	for _, item := range firsts {
		message := item.Message
		if others := counts[group{item.Resource, item.Reason}] - 1; others > 0 {
			message += " (likewise " + text.Count(others, "other request") + ")"
		}
		messages = append(messages, message)
	}
	return messages
}
