// Package layout has what the reports of "muster plan", "muster resilience" and "muster headroom" share, so that they
// look alike: a writer for each of the terminal and Markdown, and the frame of an HTML page. The caller must already have
// escaped the control characters in text from a cluster.
package layout

// Explanation is a why.Explanation that has been put into lines.
type Explanation struct {
	Headline string
	Lines    []string
}

// AllLines returns the headline and then the other lines.
func (x Explanation) AllLines() []string { return append([]string{x.Headline}, x.Lines...) }
