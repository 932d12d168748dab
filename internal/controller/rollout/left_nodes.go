package rollout

import (
	"fmt"
	"strings"
)

// MaxNamedNodes is how many of the LeftNodes are named, which keeps the progress and the condition short.
const MaxNamedNodes = 10

// LeftNodes are the nodes that a DaemonSet's rollout goes on without, because they are down or full through no fault
// of the release. It is part of the stored format. The zero value describes no nodes.
type LeftNodes struct {
	Count int `json:"count"`
	// Desired is how many of them count in desiredNumberScheduled, and Unavailable is how many of those have no
	// available pod.
	Desired     int `json:"desired"`
	Unavailable int `json:"unavailable"`
	// Nodes are the first MaxNamedNodes of them, by name.
	Nodes []LeftNode `json:"nodes"`
}

// LeftNode is one of the LeftNodes.
type LeftNode struct {
	Name   string     `json:"name"`
	Reason LeftReason `json:"reason"`
}

// LeftReason is why a node is left. The values are stored, and appear in JSON output.
type LeftReason string

// The reasons for leaving a node.
const (
	// NodeUnreachable means that the node's Ready condition is Unknown.
	NodeUnreachable LeftReason = "Unreachable"
	// NodeNotReady means that the node's Ready condition is False.
	NodeNotReady LeftReason = "NotReady"
	// NodeFull means that the node lacks the resources or the host ports for the new pod.
	NodeFull LeftReason = "NoRoom"
)

func (r LeftReason) describe() string {
	switch r {
	case NodeUnreachable:
		return "unreachable"
	case NodeNotReady:
		return "not ready"
	case NodeFull:
		return "no room"
	}
	return string(r)
}

// String returns a clause such as "it leaves out node-1 (unreachable), node-4 (no room)".
func (l LeftNodes) String() string {
	var nodes []string
	for _, node := range l.Nodes {
		nodes = append(nodes, fmt.Sprintf("%s (%s)", node.Name, node.Reason.describe()))
	}
	if more := l.Count - len(nodes); more > 0 {
		nodes = append(nodes, fmt.Sprint(more, " more"))
	}
	return "it leaves out " + strings.Join(nodes, ", ")
}

// Suffix returns the clause of String for the end of a message, or "" if no node is left.
func (l LeftNodes) Suffix() string {
	if l.Count == 0 {
		return ""
	}
	return "; " + l.String()
}
