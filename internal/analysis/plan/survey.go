package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file serves the commands that run many simulations on one cluster: "muster resilience" and "muster headroom".

// Survey is what the report of such a command says about the cluster that it starts from, and about how far its results
// can be trusted. Scripts depend on its JSON. The fields are as in a Report.
type Survey struct {
	// Cluster is the cluster before the Changes, which are made first.
	Cluster Cluster  `json:"cluster"`
	Changes []string `json:"changes"`
	// ChangeVerdict is that of the Changes themselves. It is empty if there are none.
	ChangeVerdict Verdict       `json:"changeVerdict,omitempty"`
	Warnings      []Remark      `json:"warnings,omitempty"`
	Unread        []unread.Item `json:"unread,omitempty"`
	Unmodelled    []Remark      `json:"unmodelled,omitempty"`
	Assumptions   []Remark      `json:"assumptions,omitempty"`

	namespace string
	// known has the remarks so far, of which there may be thousands.
	known map[Remark]bool
}

// NewSurvey takes the report that Baseline.After has returned.
func NewSurvey(change *Report) Survey {
	s := Survey{Cluster: change.Cluster, Changes: change.Changes, Unread: change.Unread, namespace: change.namespace}
	s.known = map[Remark]bool{}
	if len(change.Changes) > 0 {
		s.ChangeVerdict = change.Verdict
	}
	if change.Verdict == GetsStuck {
		message := "the change itself gets stuck, as \"muster plan\" explains: " + change.outcomeSummary()
		s.Warnings = append(s.Warnings, Remark{Code: ChangeStuck, Message: message})
	}
	s.AddDoubts(change.Doubts())
	return s
}

// Doubts are those remarks of a report that also hold for a survey which includes it.
type Doubts struct{ warnings, unmodelled, assumptions []Remark }

// Doubts returns a value that takes little memory, so that the caller need not keep the report.
func (r *Report) Doubts() Doubts {
	only := func(remarks []Remark, codes ...RemarkCode) []Remark {
		return slices.DeleteFunc(slices.Clone(remarks), func(remark Remark) bool { return !slices.Contains(codes, remark.Code) })
	}
	warnings := only(r.Warnings, MissingKinds, CutOff, NoDryRun)
	if r.Verdict == GetsStuck && !r.Settled && len(only(warnings, CutOff)) == 0 {
		const message = "a simulation ended while the cluster was still changing, so what is stuck in it may yet finish; " +
			"look further ahead with --horizon"
		warnings = append(warnings, Remark{Code: CutOff, Message: message})
	}
	return Doubts{warnings, r.Unmodelled, only(r.Assumptions, NodeAutoscaler)}
}

// AddDoubts adds the remarks that the survey does not have yet.
func (s *Survey) AddDoubts(doubts Doubts) {
	add := func(list *[]Remark, remarks []Remark) {
		for _, remark := range remarks {
			if !s.known[remark] {
				s.known[remark] = true
				*list = append(*list, remark)
			}
		}
	}
	add(&s.Warnings, doubts.warnings)
	add(&s.Unmodelled, doubts.unmodelled)
	add(&s.Assumptions, doubts.assumptions)
}

// IsIncomplete reports whether something that matters could not be read, or a simulation was cut off.
func (s *Survey) IsIncomplete() bool {
	isGap := func(warning Remark) bool { return warning.Code == MissingKinds || warning.Code == CutOff }
	return slices.ContainsFunc(s.Warnings, isGap)
}

// NameOf returns an object's name as reports print it.
func (s *Survey) NameOf(ref cluster.Ref) string { return ref.RelativeTo(s.namespace) }

// shownRemarks limits each list of remarks on the page of a survey.
const shownRemarks = 8

// SurveyText is a Survey put into words, with control characters escaped.
type SurveyText struct {
	Subtitle                          string
	Warnings, Unmodelled, Assumptions []string
}

// Words takes a phrase that says what the command has done, such as "try 20 scenarios".
func (s *Survey) Words(work string) SurveyText {
	if len(s.Changes) > 0 {
		work = strings.Join(s.Changes, "; ") + "; then " + work
	}
	limited := func(remarks []Remark) []string {
		messages := messagesOf(remarks)
		if omitted := len(messages) - shownRemarks; omitted > 0 {
			return append(messages[:shownRemarks], fmt.Sprintf("%d more, which the JSON has", omitted))
		}
		return messages
	}
	return SurveyText{subtitle(work, s.Cluster), limited(s.Warnings), limited(s.Unmodelled), limited(s.Assumptions)}
}

// ForEach calls work with each number below count, from as many goroutines as may simulate at once. It calls onDone after
// each, and no two of those calls overlap. It stops at the first error.
func (b *Baseline) ForEach(ctx context.Context, count int, work func(ctx context.Context, i int) error, onDone func()) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(b.Parallelism())
	var mutex sync.Mutex
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			err := work(groupCtx, i)
			mutex.Lock()
			defer mutex.Unlock()
			onDone()
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
