package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/text"
)

type explanationText struct {
	Headline string
	Lines    []string
}

func (x explanationText) allLines() []string { return append([]string{x.Headline}, x.Lines...) }

// stuckExplanations explains the stuck drains and then the stuck workloads.
func (r *Report) stuckExplanations(width int) []explanationText {
	var explanations []*why.Explanation
	for _, drain := range r.Drains {
		if drain.Why != nil {
			explanations = append(explanations, drain.Why)
		}
	}
	for _, w := range r.Workloads {
		if w.Why != nil {
			explanations = append(explanations, w.Why)
		}
	}
	return r.textsOf(explanations, width)
}

func (r *Report) brokenExplanations(width int) []explanationText {
	var explanations []*why.Explanation
	for i := range r.AlreadyBroken {
		explanations = append(explanations, &r.AlreadyBroken[i])
	}
	return r.textsOf(explanations, width)
}

// textsOf returns up to shownExplanations texts. Of the explanations that have the same root causes and fixes, only the
// first is given in full.
func (r *Report) textsOf(explanations []*why.Explanation, width int) (texts []explanationText) {
	omitted := 0
	for _, group := range groupBy(explanations, gistOf) {
		if len(texts) == shownExplanations {
			omitted += len(group)
			continue
		}
		first := group[0]
		lines := first.Lines(width)
		var others []string
		for _, other := range group[1:] {
			others = append(others, r.nameOf(other.Ref))
		}
		if len(others) > 0 {
			lines = append(lines, wrap(text.EscapeLine("The same goes for "+listUpTo(shownWorkloads, others)+"."), width)...)
		}
		texts = append(texts, explanationText{first.Headline(r.nameOf(first.Ref), time.Time{}), lines})
	}
	if omitted > 0 {
		texts = append(texts, explanationText{Headline: fmt.Sprintf("and %d more", omitted)})
	}
	return texts
}

// gistOf returns an explanation's root causes and fixes, which leave out how many of its own pods are concerned.
func gistOf(explanation *why.Explanation) string {
	if len(explanation.Causes) == 0 {
		return explanation.Summary
	}
	return fmt.Sprint(explanation.State, rootCauses(explanation.Causes), explanation.Fixes)
}

func rootCauses(findings []*why.Finding) (roots []string) {
	for _, finding := range findings {
		if len(finding.Causes) == 0 {
			appendIfMissing(&roots, finding.Text+"\n"+strings.Join(finding.Notes, "\n"))
		}
		roots = append(roots, missingFrom(roots, rootCauses(finding.Causes))...)
	}
	return roots
}
