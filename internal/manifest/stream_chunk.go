package manifest

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// yamlChunk is a part of a YAML file that can be parsed on its own: a document, or some items of a list.
type yamlChunk struct {
	text []byte
	// holdsItems is true if the text is a sequence of items that were taken out of a list.
	holdsItems bool
	lines      lineMap
	// latestLine is the number in the file of the line that was added last.
	latestLine int
}

// lineMap turns the line numbers of a text into those of the file from which its lines were taken. A nil lineMap
// leaves them as they are.
type lineMap []lineRun

// lineRun says that from line start of the text on, offset more lines come before each in the file.
type lineRun struct{ start, offset int }

func (m lineMap) inFile(line int) int {
	for i := len(m) - 1; i >= 0; i-- {
		if m[i].start <= line {
			return line + m[i].offset
		}
	}
	return line
}

// renumber gives a node, and every node within it, its line in the file.
func (m lineMap) renumber(node *yaml.Node) {
	if m == nil {
		return
	}
	node.Line = m.inFile(node.Line)
	for _, child := range node.Content {
		m.renumber(child)
	}
}

// add appends a line of the file, or more of the latest line.
func (c *yamlChunk) add(text []byte, lineNumber int) {
	switch {
	case len(c.text) == 0:
		c.lines = lineMap{{start: 1, offset: lineNumber - 1}}
	case lineNumber > c.latestLine+1:
		next := c.latestLine - c.lines[len(c.lines)-1].offset + 1
		c.lines = append(c.lines, lineRun{start: next, offset: lineNumber - next})
	}
	c.latestLine = lineNumber
	c.text = append(c.text, text...)
}

// flush passes the chunk's objects to visit, in the order that Stream promises, and empties the chunk.
func (c *yamlChunk) flush(visit func(part) error) error {
	text := c.text
	c.text = c.text[:0]
	if len(text) == 0 {
		return nil
	}
	for document, err := range yamlDocuments(text, c.lines) {
		if err != nil {
			return err
		}
		nodes := []*yaml.Node{document}
		if document.Kind == yaml.SequenceNode {
			nodes = document.Content
		}
		for _, node := range nodes {
			if err := visitNode(node, c.holdsItems, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// visitNode passes an object to visit. Unless the object is itself an item, its own items go first.
func visitNode(node *yaml.Node, isItem bool, visit func(part) error) error {
	if node.ShortTag() == "!!null" && node.Kind != yaml.MappingNode {
		return nil
	}
	items := mappingValue(node, "items")
	switch {
	case isItem:
	case items.Kind == yaml.SequenceNode:
		taken := items.Content
		items.Content = nil
		for _, item := range taken {
			if err := visitNode(item, true, visit); err != nil {
				return err
			}
		}
	case strings.HasSuffix(mappingValue(node, "kind").Value, "List") && items.ShortTag() != "!!null":
		return errorAtLine(items.Line, "items is not a list")
	}
	data, err := encodeJSON(node, nil)
	if err != nil {
		return err
	}
	return visit(part{data: data, line: node.Line, isItem: isItem})
}
