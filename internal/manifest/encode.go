package manifest

import (
	"encoding/json"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// position ties a value in the JSON to its place in the source.
type position struct {
	path         string
	offset, line int
}

// jsonEncoder writes a YAML tree as JSON. It stops at the limits as it goes, so aliases
// that would blow up cost no more than one object of the largest size.
type jsonEncoder struct {
	json  []byte
	visit func(position)
	// steps bounds the work of merges, which can be great and yet write nothing.
	steps int
	root  *yaml.Node
}

// encodeJSON returns the node as JSON, and tells visit, if it is set, of every value.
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

func (e *jsonEncoder) withinLimits(node *yaml.Node, depth int) error {
	if e.steps++; depth > MaxDepth {
		return errorAtLine(node.Line, "nested more than %d deep, which is the limit", MaxDepth)
	}
	if len(e.json) > MaxObjectBytes || e.steps > MaxObjectBytes {
		return errorAtLine(e.root.Line, "this object, with any aliases expanded, is over the limit of %d MiB", MaxObjectBytes>>20)
	}
	return nil
}

func (e *jsonEncoder) value(node *yaml.Node, path string, line, depth int) (err error) {
	if e.visit != nil {
		e.visit(position{path, len(e.json), line})
	}
	if err := e.withinLimits(node, depth); err != nil {
		return err
	}
	switch node = resolveAlias(node); node.Kind {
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
	return e.withinLimits(node, depth)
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

// fields writes a mapping's own fields, and then those that it merges in with "<<".
// The first to set a key wins.
func (e *jsonEncoder) fields(node *yaml.Node, path string, depth int, written map[string]bool) error {
	var merged []*yaml.Node
	own := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolveAlias(node.Content[i]), node.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAtLine(key.Line, "a key must be plain text; is this a template that has not been rendered?")
		case key.Tag == "!!merge" && resolveAlias(value).Kind == yaml.SequenceNode:
			merged = append(merged, resolveAlias(value).Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case own[key.Value] != 0:
			return errorAtLine(key.Line, "%q is set again, after line %d; is a \"---\" missing between two objects?", key.Value, own[key.Value])
		default:
			own[key.Value] = key.Line
			if err := e.field(key, value, path, depth, written); err != nil {
				return err
			}
		}
	}
	for _, other := range merged {
		if resolveAlias(other).Kind != yaml.MappingNode {
			return errorAtLine(other.Line, `"<<" can merge only mappings`)
		}
		if err := e.withinLimits(other, depth+1); err != nil {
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
		return e.withinLimits(key, depth)
	}
	if len(written) > 0 {
		e.json = append(e.json, ',')
	}
	written[key.Value] = true
	e.text(key.Value)
	e.json = append(e.json, ':')
	if e.visit != nil {
		path = strings.TrimPrefix(path+"."+key.Value, ".")
	}
	return e.value(value, path, key.Line, depth+1)
}

func (e *jsonEncoder) text(value string) {
	quoted, _ := json.Marshal(value) // a string always encodes
	e.json = append(e.json, quoted...)
}

// yaml11Booleans are those of YAML 1.1, which kubectl reads.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (e *jsonEncoder) scalar(node *yaml.Node) error {
	if truth, found := yaml11Booleans[node.Value]; found && node.Style == 0 {
		e.json = strconv.AppendBool(e.json, truth)
		return nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		e.text(node.Value)
		return nil
	}
	var value any
	err := node.Decode(&value)
	var data []byte
	if err == nil {
		data, err = json.Marshal(value)
	}
	if err != nil {
		return errorAtLine(node.Line, "%q is not a value that Kubernetes accepts; put it in quotes if it is text", node.Value)
	}
	e.json = append(e.json, data...)
	return nil
}
