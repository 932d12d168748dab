package manifest

import (
	"regexp"
	"slices"
	"strings"
)

// This file splits a list in YAML's flow style, as "kubectl get -o kyaml" writes it. Indentation means nothing
// there, so the splitter follows the brackets to find the commas between items.

// flowBatchBytes is how much text of items is collected before it is parsed. A smaller list is parsed whole.
const flowBatchBytes = 256 << 10

var (
	// startOfFlow matches the first line of a document in flow style.
	startOfFlow = regexp.MustCompile(`^(---\s)?\s*[{\[]`)
	// endsWithItemsKey matches text whose last character opens the value of an items key.
	endsWithItemsKey = regexp.MustCompile(`[\r\n{,]\s*(items|"items"|'items')\s*:\s*\[$`)
)

// flowScanner follows YAML in flow style one byte at a time, far enough to tell punctuation from text.
type flowScanner struct {
	// depth is the number of open brackets and braces.
	depth int
	// token is the first byte of the scalar, comment, tag or anchor that is being read, or zero between them.
	token byte
	// previous is the byte before this one, or zero if that one was escaped.
	previous byte
}

// isPunctuation consumes a byte, and reports whether it is a comma, a bracket or a brace that is not part of any text.
func (s *flowScanner) isPunctuation(b byte) bool {
	previous := s.previous
	s.previous = b
	switch {
	case s.token == '"' && previous == '\\':
		s.previous = 0
	case s.token == '"' || s.token == '\'':
		// A doubled single quote ends the string and starts another, which comes to the same.
		if b == s.token {
			s.token = 0
		}
	case s.token == '#':
		if b == '\n' || b == '\r' {
			s.token = 0
		}
	case isYAMLSpace(b):
		// A plain scalar may have spaces, but not after a colon. A tag or an anchor has none.
		if previous == ':' || strings.IndexByte("!&?", s.token) >= 0 {
			s.token = 0
		}
	case b == '{' || b == '[':
		s.depth++
		s.token = 0
		return true
	case b == '}' || b == ']':
		s.depth--
		s.token = 0
		return true
	case b == ',':
		s.token = 0
		return true
	case b == '#' && isYAMLSpace(previous), s.token == 0 && b != ':':
		s.token = b
	}
	return false
}

func isYAMLSpace(b byte) bool { return b == ' ' || b == '\t' || b == '\n' || b == '\r' }

// flowDocument is the splitter's state in a document in flow style.
type flowDocument struct {
	flowScanner
	// itemsDepth is 2 within the items of a list, 1 within a document that is an array, and otherwise zero.
	itemsDepth int
	// batchStart is the offset in the document's text of the items that have not been visited.
	batchStart int
	// batchLine is the number in the file of the line at batchStart.
	batchLine int
	// head is the document up to the bracket that opens its items.
	head *yamlChunk
}

// addFlowText adds a line, or a piece of one, to a document in flow style.
func (s *yamlSplitter) addFlowText(text []byte) error {
	flow := s.flow
	added := 0
	for i, b := range text {
		if !flow.isPunctuation(b) || flow.depth > 2 {
			continue
		}
		s.document.add(text[added:i+1], s.lineNumber)
		added = i + 1
		switch {
		case flow.depth < flow.itemsDepth:
			flow.itemsDepth = 0
		case b == '[' && flow.itemsDepth == 0 && flow.opensItems(s.document.text):
			flow.itemsDepth = flow.depth
			flow.batchStart = len(s.document.text)
			flow.batchLine = s.lineNumber
			flow.head = new(s.document)
		case b == ',' && flow.itemsDepth > 0 && flow.depth == flow.itemsDepth:
			if err := s.flushFlowBatch(); err != nil {
				return err
			}
		}
	}
	s.document.add(text[added:], s.lineNumber)
	return nil
}

// opensItems reports whether the bracket at the end of the text opens the document, or its list of items.
func (f *flowDocument) opensItems(text []byte) bool {
	const longestKey = 64
	return f.depth == 1 || f.depth == 2 && endsWithItemsKey.Match(text[max(len(text)-longestKey, 0):])
}

// flushFlowBatch visits the items that have been collected, if there are enough, and removes them from the document.
// If the scanner were wrong about the comma at their end, they would fail to parse, and not be misread.
func (s *yamlSplitter) flushFlowBatch() error {
	flow := s.flow
	items := s.document.text[flow.batchStart:]
	if len(items) < s.flowBatchBytes {
		return nil
	}
	batch := yamlChunk{holdsItems: flow.itemsDepth == 2}
	batch.add(slices.Concat([]byte("["), items, []byte("]")), flow.batchLine)
	s.document = *flow.head
	if s.lineNumber > s.document.latestLine {
		// The rest of this line starts a line in the document, so that it keeps its own number.
		s.document.add([]byte("\n"), s.document.latestLine)
		s.document.add([]byte(" "), s.lineNumber)
	}
	flow.batchStart = len(s.document.text)
	flow.batchLine = s.lineNumber
	return batch.flush(s.visit)
}
