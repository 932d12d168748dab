package plan

import (
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file makes a page say each thing once. The JSON repeats it for every object.

// messagesOf returns one message for each set of remarks that differ only in their subjects.
func messagesOf(remarks []Remark) (messages []string) {
	withoutSubject := func(remark Remark) string { return strings.Replace(remark.Message, remark.subject, "", 1) }
	for _, group := range layout.GroupBy(remarks, withoutSubject) {
		var others []string
		for _, remark := range group {
			if remark.subject != group[0].subject {
				appendIfMissing(&others, remark.subject)
			}
		}
		message := group[0].Message
		if len(others) > 0 {
			message += ". The same goes for " + text.ListUpTo(shownWorkloads, others)
		}
		messages = append(messages, text.EscapeLine(message))
	}
	return messages
}

// takeSharedDetails removes from the rows each detail that several of them have, and returns it with their names.
func takeSharedDetails(rows []row) (shared []string) {
	var details []string
	names := map[string][]string{}
	for _, row := range rows {
		for _, detail := range row.Details {
			appendIfMissing(&details, detail)
			names[detail] = append(names[detail], row.Name)
		}
	}
	isShared := func(detail string) bool { return len(names[detail]) > 1 }
	for i := range rows {
		rows[i].Details = slices.DeleteFunc(rows[i].Details, isShared)
	}
	for _, detail := range details {
		switch {
		case !isShared(detail):
		case len(names[detail]) == len(rows):
			shared = append(shared, "All of these: "+detail+".")
		default:
			shared = append(shared, text.ListAll(names[detail])+": "+detail+".")
		}
	}
	return shared
}
