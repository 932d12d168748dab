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

// jsonReader reads a stream of JSON values into YAML trees. The YAML parser would
// refuse some JSON: two values in a row, or an escaped emoji.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	// line is that of the byte at offset.
	offset, line int
	values       int
}

func isJSON(data []byte) bool {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func jsonDocuments(data []byte) documents {
	return func(yield func(*yaml.Node, error) bool) {
		r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
		r.decoder.UseNumber()
		for ; len(bytes.TrimSpace(data[r.decoder.InputOffset():])) > 0; r.values = 0 {
			if document, err := r.value(0); !yield(document, err) || err != nil {
				return
			}
		}
	}
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := int(r.decoder.InputOffset())
	if err != nil {
		end = len(r.data) - len(bytes.TrimLeft(r.data[end:], " \t\r\n")) // where the bad token starts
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
	if r.values++; r.values > maxValues*3/2 { // keys count too
		return nil, errTooManyValues
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: "null", Tag: "!!null"}
	switch token := token.(type) {
	case string:
		node.Value, node.Tag, node.Style = token, "!!str", yaml.DoubleQuotedStyle
	case json.Number:
		if node.Value, node.Tag = token.String(), "!!int"; strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	case bool:
		node.Value, node.Tag = strconv.FormatBool(token), "!!bool"
	case json.Delim:
		node.Kind, node.Value, node.Tag = yaml.SequenceNode, "", ""
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, r.children(node, depth)
	}
	return node, nil
}

func (r *jsonReader) children(node *yaml.Node, depth int) error {
	if depth > MaxDepth {
		return errorAtLine(r.line, "nested more than %d deep, which is the limit", MaxDepth)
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
