package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// streamYAML passes each object in a YAML file to visit as JSON. The YAML library parses only whole
// documents, and one List can hold a whole cluster, so the file is split by indentation into documents and
// list items, which are parsed one at a time.
//
// Splitting rejects two things that the library accepts and kubectl never writes: an alias to an anchor
// outside its own item, and a value that continues on a line indented no further than its item's dash.
func streamYAML(reader *bufio.Reader, visit func([]byte) error) error {
	splitter := yamlSplitter{visit: visit}
	var line []byte
	for {
		var readErr error
		line, readErr = readYAMLLine(reader, line[:0])
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if err := splitter.addLine(line); err != nil {
			return err
		}
		if readErr != nil {
			return splitter.flushDocument()
		}
	}
}

// yamlLineBreaks are the characters at which the YAML library ends a line.
const yamlLineBreaks = "\n\r\u0085\u2028\u2029"

// readYAMLLine appends the next line, with its line break, to an empty buffer.
func readYAMLLine(reader *bufio.Reader, line []byte) ([]byte, error) {
	for {
		b, err := reader.ReadByte()
		if err != nil {
			return line, err
		}
		line = append(line, b)
		switch {
		case b == '\n':
			return line, nil
		case b == '\r':
			next, err := reader.Peek(1)
			if err != nil || next[0] != '\n' {
				return line, err
			}
		case b >= utf8.RuneSelf:
			if last, _ := utf8.DecodeLastRune(line); strings.ContainsRune(yamlLineBreaks, last) {
				return line, nil
			}
		}
	}
}

// yamlSplitter sorts the lines of a file into the current list item and the rest of the current document.
type yamlSplitter struct {
	visit          func([]byte) error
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

	switch {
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

// startsWithIndicator reports whether text, which has no line break, starts with an indicator such as "-"
// rather than with a word such as "-1".
func startsWithIndicator(text []byte, indicator string) bool {
	rest, found := bytes.CutPrefix(text, []byte(indicator))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t')
}

// startItems handles the first line of the first item.
func (s *yamlSplitter) startItems(line []byte, indent int) error {
	// The "items:" line is a top-level key, and not part of a quoted string, if the text up to it parses.
	head := yamlChunk{text: s.document.text[:s.itemsKeyEnd], firstLine: s.document.firstLine}
	if err := head.flush(func([]byte) error { return nil }); err != nil {
		return err
	}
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

// addDocumentLine handles a line that is in no item. text is the line without its trailing white space.
func (s *yamlSplitter) addDocumentLine(line, text []byte) error {
	if err := s.item.flush(s.visit); err != nil {
		return err
	}
	s.state = outsideItems
	if startsWithIndicator(text, "---") {
		if err := s.startDocument(); err != nil {
			return err
		}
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

// yamlChunk is a part of a YAML file that can be parsed on its own: a document, or one item of a list.
type yamlChunk struct {
	text []byte
	// firstLine is the number in the file of the chunk's first line.
	firstLine int
}

func (c *yamlChunk) add(line []byte, lineNumber int) {
	if len(c.text) == 0 {
		c.firstLine = lineNumber
	}
	c.text = append(c.text, line...)
}

// flush passes the chunk's objects to visit, and empties the chunk. An error has its line in the file.
func (c *yamlChunk) flush(visit func([]byte) error) error {
	if len(c.text) == 0 {
		return nil
	}
	err := visitDocuments(c.text, visit)
	c.text = c.text[:0]
	if err == nil {
		return nil
	}
	if located, ok := errors.AsType[*Error](err); ok {
		located.Line += c.firstLine - 1
		return err
	}
	return &Error{Line: c.firstLine, Err: err}
}

// visitDocuments parses text whole, and passes its objects to visit in the order that Stream promises.
func visitDocuments(text []byte, visit func([]byte) error) error {
	for document, err := range yamlDocuments(text) {
		if err != nil {
			return err
		}
		nodes := []*yaml.Node{document}
		items := mappingValue(document, "items")
		isList := strings.HasSuffix(mappingValue(document, "kind").Value, "List")
		switch {
		case document.Kind == yaml.SequenceNode:
			nodes = document.Content
		case items.Kind == yaml.SequenceNode:
			nodes = slices.Concat(items.Content, nodes)
			items.Content = nil
		case isList && items.ShortTag() != "!!null":
			return errorAtLine(items.Line, "items is not a list")
		}
		if err := visitNodes(nodes, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitNodes(nodes []*yaml.Node, visit func([]byte) error) error {
	for _, node := range nodes {
		if node.ShortTag() == "!!null" && node.Kind != yaml.MappingNode {
			continue
		}
		data, err := encodeJSON(node, nil)
		if err != nil {
			return err
		}
		if err := visit(data); err != nil {
			return err
		}
	}
	return nil
}
