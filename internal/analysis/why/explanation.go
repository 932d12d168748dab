package why

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// Explanation is the answer about one object. Scripts depend on its JSON fields.
type Explanation struct {
	// Ref names the object. Kind, Namespace and Name repeat it for JSON.
	Ref       cluster.Ref `json:"-"`
	Kind      string      `json:"kind"`
	Namespace string      `json:"namespace,omitempty"`
	Name      string      `json:"name"`
	// State is that of the worst finding, or Fine if there is none.
	State State `json:"state"`
	// Reason is the code of the first root cause, or "" if nothing was found.
	Reason Code `json:"reason,omitempty"`
	// Summary describes the object itself, as in "2 of 3 pods are available".
	Summary string `json:"message"`
	// Since is when the object entered State, or zero if that is not known.
	Since time.Time `json:"since,omitzero"`
	// Causes are the top-level findings, the worst first.
	Causes []*Finding `json:"causes,omitempty"`
	// SimilarPods names the other pods that have the same owner and symptoms as this pod. Only Survey sets it.
	SimilarPods []string `json:"alike,omitempty"`
	// Fixes has at most one entry for each top-level finding, in which its alternatives are joined by "or".
	Fixes []string `json:"mends,omitempty"`
	// Unread is what the explanation needed, and could not read.
	Unread []unread.Item `json:"unread,omitempty"`
}

// newExplanation sums up the findings about an object. It ignores those that are nil.
func newExplanation(ref cluster.Ref, summary string, causes ...*Finding) Explanation {
	causes = withoutNil(causes)
	slices.SortStableFunc(causes, func(a, b *Finding) int { return cmp.Compare(worstState(b), worstState(a)) })
	walk(causes, (*Finding).removeURLSecrets)
	state := worstState(causes...)
	kind, name := ref.KindAndName()
	return Explanation{
		Ref:       ref,
		Kind:      kind,
		Namespace: ref.Namespace,
		Name:      name,
		State:     state,
		Reason:    rootCode(causes),
		Summary:   summary,
		Since:     stateSince(causes, state),
		Causes:    causes,
		Fixes:     joinFixes(causes),
	}
}

// removeURLSecrets cleans the messages that a finding quotes, because people paste explanations into chats and reviews.
func (f *Finding) removeURLSecrets() {
	f.Text = text.WithoutURLSecrets(f.Text)
	for i, note := range f.Notes {
		f.Notes[i] = text.WithoutURLSecrets(note)
	}
}

// StuckExplanation returns the explanation of an object that is stuck for one cause, which the caller has found itself.
func StuckExplanation(ref cluster.Ref, summary string, code Code, cause string, fixes ...string) Explanation {
	return newExplanation(ref, summary, stuck(code, cause, fixes...))
}

// rootCode returns the code of rootOf, or "".
func rootCode(causes []*Finding) Code {
	if root := rootOf(causes); root != nil {
		return root.Code
	}
	return ""
}

// rootOf follows the first cause at each level, and returns the last. It returns nil if there are no causes.
func rootOf(causes []*Finding) (root *Finding) {
	for len(causes) > 0 {
		root = causes[0]
		causes = root.Causes
	}
	return root
}

// RootCause returns the finding whose code is the Reason, or nil.
func (x *Explanation) RootCause() *Finding { return rootOf(x.Causes) }

// stateSince returns the time of the first finding that has a time and whose worstState is the given state.
func stateSince(causes []*Finding, state State) time.Time {
	var since time.Time
	walk(causes, func(f *Finding) {
		if since.IsZero() && worstState(f) == state {
			since = f.since
		}
	})
	return since
}

func joinFixes(causes []*Finding) []string {
	var fixes []string
	for _, cause := range causes {
		if alternatives := cause.appendFixes(nil); len(alternatives) > 0 {
			fixes = appendMissing(fixes, strings.Join(alternatives, ", or "))
		}
	}
	return fixes
}

// Find returns the first finding, at any depth, that has one of the codes. It returns nil if there is none.
func (x *Explanation) Find(codes ...Code) (found *Finding) {
	walk(x.Causes, func(f *Finding) {
		if found == nil && slices.Contains(codes, f.Code) {
			found = f
		}
	})
	return found
}
