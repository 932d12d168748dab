package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"go.yaml.in/yaml/v4"
)

// piece is some lines of a YAML file that can be parsed on their own.
type piece struct {
	text []byte
	// first is the number of its first line.
	first int
}

func (p *piece) add(line []byte, number int) {
	if len(p.text) == 0 {
		p.first = number
	}
	p.text = append(p.text, line...)
}

// flush passes on what the piece holds: a document, or one item of a list.
func (p *piece) flush(visit func([]byte) error) error {
	err := visitDocuments(p.text, visit)
	if located, ok := errors.AsType[*Error](err); ok {
		located.Line += p.first - 1
	} else if err != nil {
		err = &Error{Line: p.first, Err: err}
	}
	p.text = p.text[:0]
	return err
}

func visitDocuments(text []byte, visit func([]byte) error) error {
	for document, err := range yamlDocuments(text) {
		if err != nil {
			return err
		}
		nodes := []*yaml.Node{document}
		if document.Kind == yaml.SequenceNode {
			nodes = document.Content
		} else if items := child(document, "items"); items.Kind == yaml.SequenceNode {
			nodes, items.Content = slices.Concat(items.Content, nodes), nil // a list in flow style
		}
		if err := visitNodes(nodes, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitNodes(nodes []*yaml.Node, visit func([]byte) error) error {
	for _, node := range nodes {
		if node.ShortTag() == "!!null" {
			continue
		}
		data, err := encode(node, nil)
		if err == nil {
			err = visit(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// streamYAML cuts a list apart by the indentation of its items, since the parser takes only whole documents.
func streamYAML(reader *bufio.Reader, visit func([]byte) error) error {
	var document, item piece
	inItems, itemIndent := false, -1
	for number := 1; ; number++ {
		line, readErr := reader.ReadBytes('\n')
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		content := bytes.TrimLeft(line, " ")
		indent, word := len(line)-len(content), string(bytes.TrimSpace(content[:min(len(content), 7)]))
		blank := len(bytes.TrimSpace(content)) == 0 || content[0] == '#'
		dash := word == "-" || bytes.HasPrefix(content, []byte("- "))
		var err error
		switch {
		case inItems && dash && (itemIndent < 0 || indent == itemIndent):
			err, itemIndent = item.flush(visit), indent
			item.add(line, number)
		case inItems && (blank || indent > 0):
			item.add(line, number)
		case indent == 0 && (word == "---" || bytes.HasPrefix(content, []byte("--- "))):
			err, inItems = cmp.Or(item.flush(visit), document.flush(visit)), false
			document.add(line, number)
		case indent == 0 && string(bytes.TrimSpace(content)) == "items:":
			inItems, itemIndent = true, -1
			document.add([]byte("items: []\n"), number)
		default:
			if inItems {
				err, inItems = item.flush(visit), false
			}
			document.add(line, number)
		}
		if err == nil && readErr != nil {
			return cmp.Or(item.flush(visit), document.flush(visit))
		} else if err != nil {
			return err
		}
	}
}
