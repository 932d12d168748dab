package transcript

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// ErrNoMatch is the error of a command whose target matches no object.
var ErrNoMatch = errors.New("nothing matches")

// target selects the objects that a command acts on. It is written as KIND, as KIND/NAME, or as the name of a
// Deployment, and may be followed by "@NODE" and then by ":N".
type target struct {
	kind cluster.Kind
	// name is an object's name or alias. If it is empty, every object of the kind matches.
	name string
	// node, if set, selects only the pods on that node.
	node string
	// limit, if positive, selects only that many of the oldest objects, and no terminating pods.
	limit int
}

func parseTarget(word string) (target, error) {
	word, limitText, _ := strings.Cut(word, ":")
	word, node, _ := strings.Cut(word, "@")
	limit, _ := strconv.Atoi(limitText)
	kindText, name, hasSlash := strings.Cut(word, "/")
	kind, err := parseKind(kindText)
	if err != nil && !hasSlash {
		return target{kind: cluster.KindDeployment, name: word, node: node, limit: limit}, nil
	}
	return target{kind: kind, name: name, node: node, limit: limit}, err
}

func parseKind(word string) (cluster.Kind, error) {
	kind, known := cluster.ParseKind(word)
	if !known {
		return 0, fmt.Errorf("no such kind: %s", word)
	}
	return kind, nil
}

func (t target) find(store Store) []cluster.APIObject {
	objects := slices.DeleteFunc(store.List(t.kind), func(object cluster.APIObject) bool { return !t.matches(object) })
	if t.limit > 0 {
		slices.SortFunc(objects, cluster.ByAge)
		objects = objects[:min(t.limit, len(objects))]
	}
	return objects
}

func (t target) matches(object cluster.APIObject) bool {
	if t.name != "" && object.GetName() != t.name && alias(object) != t.name {
		return false
	}
	pod, isPod := object.(*corev1.Pod)
	if !isPod {
		return true
	}
	if t.node != "" && pod.Spec.NodeName != t.node {
		return false
	}
	return t.limit <= 0 || pod.DeletionTimestamp == nil
}
