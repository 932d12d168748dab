package manifest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var errNotAnObject = errors.New("this is not a Kubernetes object: it has no apiVersion and kind")

// Parse reads the objects in one YAML or JSON file. The encoding is UTF-8, or UTF-16 with a byte order mark.
// The file may be compressed with gzip. The name is only used in errors.
// An error is an *Error, and comes with the objects that precede it.
func Parse(name string, source io.Reader) ([]Object, error) {
	return (&parser{file: name}).parse(source)
}

// parser collects the objects of one file.
type parser struct {
	file string
	// data is the whole file, in UTF-8.
	data    []byte
	objects []Object
	// allowUnnamed accepts objects without metadata.name.
	allowUnnamed bool
	// expandedBytes estimates the size of the file so far with its aliases expanded. A small file can repeat
	// an object or a list any number of times through aliases, so the file's own size is not limit enough.
	expandedBytes int
}

// bytesPerNode is what each list and item adds to expandedBytes, so that even empty ones reach the limit.
const bytesPerNode = 16

// objectVisitor receives the YAML node of an object. implied is the kind that an enclosing typed list, such
// as a PodList, gives to items that name none. Otherwise its Kind is empty.
type objectVisitor func(node *yaml.Node, implied schema.GroupVersionKind) error

func (p *parser) parse(source io.Reader) ([]Object, error) {
	data, err := readAsUTF8(source)
	if err != nil {
		return nil, withFileName(p.file, err)
	}
	p.data = data
	if err := p.walk(p.addObject); err != nil {
		return p.objects, withFileName(p.file, err)
	}
	return p.objects, nil
}

func readAsUTF8(source io.Reader) ([]byte, error) {
	source, err := decompress(source)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(source, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// walk visits each object in the file, in order.
func (p *parser) walk(visit objectVisitor) error {
	for document, err := range parseDocuments(p.data) {
		if err != nil {
			return err
		}
		if err := p.walkNode(document, schema.GroupVersionKind{}, 0, visit); err != nil {
			return err
		}
	}
	return nil
}

// walkNode visits a node if it is an object, and its items if it is a List or a plain sequence.
func (p *parser) walkNode(node *yaml.Node, implied schema.GroupVersionKind, depth int, visit objectVisitor) error {
	node = resolveAlias(node)
	p.expandedBytes += bytesPerNode
	if depth > MaxDepth || p.expandedBytes > 2*MaxFileBytes {
		return errorAtLine(node.Line, "with its aliases expanded, the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	items := node
	itemKind, isList := strings.CutSuffix(mappingValue(node, "kind").Value, "List")
	if isList && mappingValue(node, "items").Kind != 0 {
		items = mappingValue(node, "items")
		implied = schema.FromAPIVersionAndKind(mappingValue(node, "apiVersion").Value, itemKind)
	}
	switch {
	case items.ShortTag() == "!!null":
		return nil
	case items.Kind != yaml.SequenceNode:
		return visit(node, implied)
	}
	for _, item := range items.Content {
		if err := p.walkNode(item, implied, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

// mappingValue returns the value of a key. It returns a zero node, which counts as null, if the key is absent
// or the node is not a mapping.
func mappingValue(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return resolveAlias(mapping.Content[i+1])
		}
	}
	return &yaml.Node{}
}

// objectNode returns the YAML node of the object with the given index. It parses the file again, because
// nodes take too much memory to keep and only errors need them.
func (p *parser) objectNode(index int) *yaml.Node {
	var found *yaml.Node
	_ = (&parser{data: p.data}).walk(func(node *yaml.Node, _ schema.GroupVersionKind) error {
		found = node
		if index == 0 {
			return io.EOF // Any error stops the walk.
		}
		index--
		return nil
	})
	return found
}

func (p *parser) addObject(node *yaml.Node, implied schema.GroupVersionKind) error {
	if node.Kind != yaml.MappingNode {
		return &Error{Line: node.Line, Err: errNotAnObject}
	}
	data, err := encodeJSON(node, nil)
	if err != nil {
		return err
	}
	p.expandedBytes += len(data)
	object := Object{
		Unstructured: &unstructured.Unstructured{},
		File:         p.file,
		originalJSON: data,
		parser:       p,
		index:        len(p.objects),
	}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return &Error{Line: node.Line, Err: err}
	}
	if object.GetKind() == "" && implied.Kind != "" {
		object.SetGroupVersionKind(implied)
	}
	if err := p.checkKindAndName(object); err != nil {
		return &Error{Line: node.Line, Err: err}
	}
	p.objects = append(p.objects, object)
	return nil
}

func (p *parser) checkKindAndName(object Object) error {
	_, versionErr := schema.ParseGroupVersion(object.GetAPIVersion())
	switch {
	case object.GetAPIVersion() == "" && object.GetKind() == "" && object.Object["metadata"] == nil:
		return errNotAnObject
	case object.GetAPIVersion() == "" || versionErr != nil:
		return errors.New("the object needs an apiVersion, such as apps/v1")
	case object.GetKind() == "":
		return errors.New("the object has no kind")
	case object.GetKind() == "Kustomization" && strings.HasPrefix(object.GetAPIVersion(), "kustomize.config.k8s.io/"):
		return errors.New("this is a kustomization; give its folder to -k")
	case object.GetName() == "" && !object.isGeneratedHook() && !p.allowUnnamed:
		return fmt.Errorf("the %s needs a metadata.name, as text", object.GetKind())
	}
	return checkKindIsAWord(object.GetKind())
}
