package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// jsonReader parses a sequence of JSON values into YAML nodes, so that JSON files share the YAML code for
// lists and line numbers. The YAML library cannot do this itself: it rejects two values in a row, and the
// escaped surrogate pairs with which JSON writes emoji.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	// offset is how far into data lines have been counted, and line is the line number at that offset.
	offset, line int
	// values counts the keys and values in the current document.
	values int
}

func isJSON(data []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	for {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func jsonDocuments(data []byte) documents {
	return func(yield func(*yaml.Node, error) bool) {
		r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
		r.decoder.UseNumber()
		for len(bytes.TrimSpace(data[r.decoder.InputOffset():])) > 0 {
			r.values = 0
			document, err := r.value(0)
			if !yield(document, err) || err != nil {
				return
			}
		}
	}
}

// token reads the next token, and advances r.line to it.
func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	if err != nil {
		// The decoder stops before the white space that precedes an invalid token.
		end = len(r.data) - len(bytes.TrimLeft(r.data[end:], " \t\r\n"))
	}
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errorAtLine(r.line, "the JSON ends too soon")
	}
	if err != nil {
		return nil, errorAtLine(r.line, "%w", err)
	}
	return token, nil
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	r.values++
	// The limit is higher than for YAML, because this count includes keys.
	if r.values > maxValues*3/2 {
		return nil, errTooManyValues
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: "null", Tag: "!!null"}
	switch token := token.(type) {
	case string:
		node.Value = token
		node.Tag = "!!str"
		node.Style = yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = token.String()
		node.Tag = "!!int"
		if strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	case bool:
		node.Value = strconv.FormatBool(token)
		node.Tag = "!!bool"
	case json.Delim:
		*node = yaml.Node{Kind: yaml.SequenceNode, Line: r.line}
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, r.children(node, depth)
	}
	return node, nil
}

// children reads the content of an array or object, and its closing bracket. Keys and values alternate.
func (r *jsonReader) children(node *yaml.Node, depth int) error {
	if depth > MaxDepth {
		return tooDeepError(r.line)
	}
	for r.decoder.More() {
		child, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := r.token()
	return err
}
