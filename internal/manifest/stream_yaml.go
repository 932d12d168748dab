package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

// streamYAML passes each object in a YAML file to visit as JSON. The YAML library parses only whole
// documents, and one List can hold a whole cluster, so the file is split by indentation into documents and
// list items, which are parsed one at a time. stream_flow.go splits a list in flow style.
//
// Splitting rejects two things that the library accepts and kubectl never writes: an alias to an anchor
// outside its own item, and a value that continues on a line indented no further than its item's dash.
func streamYAML(reader *bufio.Reader, visit func(part) error) error {
	return newYAMLSplitter(visit).read(reader)
}

func newYAMLSplitter(visit func(part) error) *yamlSplitter {
	return &yamlSplitter{visit: visit, flowBatchBytes: flowBatchBytes}
}

func (s *yamlSplitter) read(reader *bufio.Reader) error {
	var text []byte
	startsLine := true
	for {
		var endsLine bool
		var readErr error
		text, endsLine, readErr = readYAMLLine(reader, text)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		// Only flow style can be split within a line.
		if startsLine && !endsLine && !s.continuesFlow(text) && !s.startsFlow(text) {
			continue
		}
		add := s.addFlowText
		if startsLine {
			add = s.addLine
		}
		if err := add(text); err != nil {
			return err
		}
		if readErr != nil {
			return s.flushDocument()
		}
		text = text[:0]
		startsLine = endsLine
	}
}

// yamlLineBreaks are the characters at which the YAML library ends a line.
const yamlLineBreaks = "\n\r\u0085\u2028\u2029"

// readYAMLLine appends the rest of a line, with its line break, to a buffer. It stops early in a long line, and
// then returns false.
func readYAMLLine(reader *bufio.Reader, line []byte) (_ []byte, endsLine bool, _ error) {
	for range flowBatchBytes {
		b, err := reader.ReadByte()
		if err != nil {
			return line, true, err
		}
		line = append(line, b)
		switch {
		case b == '\n':
			return line, true, nil
		case b == '\r':
			next, err := reader.Peek(1)
			if err != nil || next[0] != '\n' {
				return line, true, err
			}
		case b >= utf8.RuneSelf:
			if last, _ := utf8.DecodeLastRune(line); strings.ContainsRune(yamlLineBreaks, last) {
				return line, true, nil
			}
		}
	}
	return line, false, nil
}

// yamlSplitter sorts the lines of a file into the current list item and the rest of the current document.
type yamlSplitter struct {
	visit          func(part) error
	document, item yamlChunk
	// lineNumber is the number of the latest line, counting from 1.
	lineNumber int
	state      splitterState
	// itemsKeyEnd is the offset in document.text of the end of the "items:" line.
	itemsKeyEnd int
	// itemIndent is the indentation of the dash that starts each item.
	itemIndent int
	// afterDirective is true from a directive, such as %YAML, to the "---" that must follow it.
	afterDirective bool
	// keepWhole is true in a document that has directives, since they can change what its items mean.
	keepWhole bool
	// hasContent is true once the document has a line other than "---", a comment or an empty one.
	hasContent bool
	// flow is nil unless the document is in flow style.
	flow *flowDocument
	// flowBatchBytes is the constant of that name, except in tests.
	flowBatchBytes int
}

type splitterState int

const (
	outsideItems splitterState = iota
	// afterItemsKey lasts from an "items:" line to the first line of its value, which may not be a list.
	afterItemsKey
	insideItems
)

func (s *yamlSplitter) addLine(line []byte) error {
	s.lineNumber++
	text := bytes.TrimRight(line, " \t"+yamlLineBreaks)
	content := bytes.TrimLeft(text, " \t")
	indent := len(line) - len(bytes.TrimLeft(line, " "))
	isBlank := len(content) == 0 || content[0] == '#'
	isDash := !isBlank && startsWithIndicator(text[indent:], "-")

	if !s.continuesFlow(line) {
		s.flow = nil
	}
	switch {
	case bytes.HasPrefix(line, []byte(startOfLogs)):
		return atLine(s.lineNumber, errLogsInDump)
	case s.flow != nil:
		return s.addFlowText(line)
	case !s.hasContent && !s.keepWhole && isDash:
		s.hasContent = true
		s.item.holdsItems = false
		return s.startSequence(line, indent)
	case s.state == afterItemsKey && isBlank:
		s.document.add(line, s.lineNumber)
		return nil
	case s.state == afterItemsKey && isDash:
		return s.startItems(line, indent)
	case s.state == insideItems && isDash && indent == s.itemIndent:
		return s.startItem(line)
	case s.state == insideItems && (isBlank || indent > 0):
		s.item.add(line, s.lineNumber)
		return nil
	}
	return s.addDocumentLine(line, text)
}

// continuesFlow reports whether a line, or the start of one, belongs to the current document and that is in flow style.
func (s *yamlSplitter) continuesFlow(line []byte) bool {
	return s.flow != nil && !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("%"))
}

// startsFlow reports whether a line, or the start of one, opens a document in flow style.
func (s *yamlSplitter) startsFlow(line []byte) bool {
	startsContent := !s.hasContent && !s.keepWhole || bytes.HasPrefix(line, []byte("---")) && !s.afterDirective
	return startsContent && startOfFlow.Match(line)
}

// startsWithIndicator reports whether text, which has no line break, starts with an indicator such as "-"
// rather than with a word such as "-1".
func startsWithIndicator(text []byte, indicator string) bool {
	rest, found := bytes.CutPrefix(text, []byte(indicator))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t')
}

// startItems handles the first line of the first item.
func (s *yamlSplitter) startItems(line []byte, indent int) error {
	// The "items:" line is a top-level key, and not part of a quoted string, if the text up to it parses.
	head := yamlChunk{text: s.document.text[:s.itemsKeyEnd], lines: s.document.lines}
	if err := head.flush(func(part) error { return nil }); err != nil {
		return err
	}
	s.item.holdsItems = true
	return s.startSequence(line, indent)
}

// startSequence handles the first line of a list's items, or of a document that is a sequence.
func (s *yamlSplitter) startSequence(line []byte, indent int) error {
	// A null item, which is never visited, takes the place of the real ones in the document.
	s.document.add([]byte(strings.Repeat(" ", indent)+"- null\n"), s.lineNumber)
	s.state = insideItems
	s.itemIndent = indent
	return s.startItem(line)
}

func (s *yamlSplitter) startItem(line []byte) error {
	if err := s.item.flush(s.visit); err != nil {
		return err
	}
	s.item.add(line, s.lineNumber)
	return nil
}

// withoutContent matches a line that has at most a "---" and a comment.
var withoutContent = regexp.MustCompile(`^(---|(---[ \t]+|[ \t]*)(#.*)?)$`)

// addDocumentLine handles a line that is in no item. text is the line without its trailing white space.
func (s *yamlSplitter) addDocumentLine(line, text []byte) error {
	if err := s.item.flush(s.visit); err != nil {
		return err
	}
	s.state = outsideItems
	startsFlow := s.startsFlow(line)
	if startsWithIndicator(text, "---") {
		if err := s.startDocument(); err != nil {
			return err
		}
	}
	s.hasContent = s.hasContent || !withoutContent.Match(text)
	if startsFlow {
		s.flow = &flowDocument{}
		return s.addFlowText(line)
	}
	s.document.add(line, s.lineNumber)
	switch {
	case bytes.HasPrefix(text, []byte("%")):
		s.afterDirective = true
	case string(text) == "items:" && !s.keepWhole:
		s.state = afterItemsKey
		s.itemsKeyEnd = len(s.document.text)
	}
	return nil
}

// startDocument handles a "---". Directives before it must be parsed together with the document after it.
func (s *yamlSplitter) startDocument() error {
	s.keepWhole = s.afterDirective
	s.afterDirective = false
	s.hasContent = false
	if s.keepWhole {
		return nil
	}
	return s.flushDocument()
}

func (s *yamlSplitter) flushDocument() error {
	if err := s.item.flush(s.visit); err != nil {
		return err
	}
	return s.document.flush(s.visit)
}
