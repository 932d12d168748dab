package manifest

import (
	"encoding/json"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// position links a value in the encoded JSON to its place in the source file.
type position struct {
	// path is the field's path, such as spec.containers[0].image. It is empty for the root.
	path string
	// line is where the value is in the source.
	line int
}

// jsonEncoder converts YAML nodes to JSON, expanding aliases and merge keys. It checks the limits at every
// value, so an alias bomb ("billion laughs") costs no more than one object of the largest allowed size.
type jsonEncoder struct {
	json  []byte
	visit func(position)
	// steps counts the work done. It needs its own limit, because merges can repeat without adding output.
	steps int
	root  *yaml.Node
}

// encodeJSON returns the node as JSON. If visit is not nil, it is called with the position of every value.
func encodeJSON(node *yaml.Node, visit func(position)) ([]byte, error) {
	e := &jsonEncoder{visit: visit, root: node}
	err := e.value(node, "", node.Line, 0)
	return e.json, err
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (e *jsonEncoder) checkLimits(node *yaml.Node, depth int) error {
	e.steps++
	if depth > MaxDepth {
		return tooDeepError(node.Line)
	}
	if len(e.json) > MaxObjectBytes || e.steps > MaxObjectBytes {
		return errorAtLine(e.root.Line, "this object, with any aliases expanded, is over the limit of %d MiB", MaxObjectBytes>>20)
	}
	return nil
}

func (e *jsonEncoder) value(node *yaml.Node, path string, line, depth int) (err error) {
	if e.visit != nil {
		e.visit(position{path: path, line: line})
	}
	if err := e.checkLimits(node, depth); err != nil {
		return err
	}
	node = resolveAlias(node)
	switch node.Kind {
	case yaml.MappingNode:
		err = e.mapping(node, path, depth)
	case yaml.SequenceNode:
		err = e.sequence(node, path, depth)
	default:
		err = e.scalar(node)
	}
	if err != nil {
		return err
	}
	return e.checkLimits(node, depth)
}

func (e *jsonEncoder) sequence(node *yaml.Node, path string, depth int) error {
	e.json = append(e.json, '[')
	for i, item := range node.Content {
		if i > 0 {
			e.json = append(e.json, ',')
		}
		var itemPath string
		if e.visit != nil {
			itemPath = path + "[" + strconv.Itoa(i) + "]"
		}
		if err := e.value(item, itemPath, item.Line, depth+1); err != nil {
			return err
		}
	}
	e.json = append(e.json, ']')
	return nil
}

func (e *jsonEncoder) mapping(node *yaml.Node, path string, depth int) error {
	e.json = append(e.json, '{')
	err := e.fields(node, path, depth, map[string]bool{})
	e.json = append(e.json, '}')
	return err
}

// fields writes a mapping's own fields, and then those of the mappings that it merges in with "<<". The first
// value of a key wins, and written holds the keys that already have one.
func (e *jsonEncoder) fields(node *yaml.Node, path string, depth int, written map[string]bool) error {
	var merged []*yaml.Node
	keyLines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolveAlias(node.Content[i]), node.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAtLine(key.Line, "a key must be plain text; is this a template that has not been rendered?")
		case key.Tag == "!!merge" && resolveAlias(value).Kind == yaml.SequenceNode:
			merged = append(merged, resolveAlias(value).Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case keyLines[key.Value] != 0:
			return errorAtLine(key.Line, "%q is set again, after line %d; is a \"---\" missing between two objects?",
				key.Value, keyLines[key.Value])
		default:
			keyLines[key.Value] = key.Line
			if err := e.field(key, value, path, depth, written); err != nil {
				return err
			}
		}
	}
	for _, other := range merged {
		if resolveAlias(other).Kind != yaml.MappingNode {
			return errorAtLine(other.Line, `"<<" can merge only mappings`)
		}
		if err := e.checkLimits(other, depth+1); err != nil {
			return err
		}
		if err := e.fields(resolveAlias(other), path, depth+1, written); err != nil {
			return err
		}
	}
	return nil
}

func (e *jsonEncoder) field(key, value *yaml.Node, path string, depth int, written map[string]bool) error {
	if written[key.Value] {
		return e.checkLimits(key, depth)
	}
	if len(written) > 0 {
		e.json = append(e.json, ',')
	}
	written[key.Value] = true
	e.quote(key.Value)
	e.json = append(e.json, ':')
	if e.visit != nil {
		path = strings.TrimPrefix(path+"."+key.Value, ".")
	}
	return e.value(value, path, key.Line, depth+1)
}

func (e *jsonEncoder) quote(value string) {
	quoted, _ := json.Marshal(value) // Encoding a string cannot fail.
	e.json = append(e.json, quoted...)
}

// yaml11Booleans are unquoted words that are booleans in YAML 1.1, which kubectl follows. The YAML library
// follows version 1.2, where they are strings.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (e *jsonEncoder) scalar(node *yaml.Node) error {
	if boolean, found := yaml11Booleans[node.Value]; found && node.Style == 0 {
		e.json = strconv.AppendBool(e.json, boolean)
		return nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		e.quote(node.Value)
		return nil
	}
	data, err := scalarToJSON(node)
	if err != nil {
		return errorAtLine(node.Line, "%q is not a value that Kubernetes accepts; put it in quotes if it is text", node.Value)
	}
	e.json = append(e.json, data...)
	return nil
}

// scalarToJSON fails for values that JSON cannot express, such as .inf.
func scalarToJSON(node *yaml.Node) ([]byte, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
