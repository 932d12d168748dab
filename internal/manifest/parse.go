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

// Parse reads the objects in one file, which is YAML or JSON, in UTF-8 or, with a
// byte order mark, UTF-16. The name is for messages.
func Parse(name string, source io.Reader) ([]Object, error) {
	return (&parser{file: name}).parse(source)
}

func (p *parser) parse(source io.Reader) ([]Object, error) {
	data, err := io.ReadAll(io.LimitReader(source, MaxFileBytes+1))
	if err == nil && len(data) > MaxFileBytes {
		err = fmt.Errorf("the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if p.data = data; err == nil {
		err = p.walk(p.addObject)
	}
	if err != nil {
		return p.objects, withFileName(p.file, err)
	}
	return p.objects, nil
}

// walk visits the tree of each object. None is kept, for the memory that they take.
func (p *parser) walk(visit func(*yaml.Node, schema.GroupVersionKind) error) error {
	for document, err := range parseDocuments(p.data) {
		if err == nil {
			err = p.walkNode(document, schema.GroupVersionKind{}, 0, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// objectNode parses the file again, as far as one of its objects.
func (p *parser) objectNode(index int) (found *yaml.Node) {
	_ = (&parser{data: p.data}).walk(func(node *yaml.Node, _ schema.GroupVersionKind) error {
		if found, index = node, index-1; index < 0 {
			return io.EOF
		}
		return nil
	})
	return found
}

// parser gathers the objects of a file.
type parser struct {
	file    string
	data    []byte
	objects []Object
	// allowUnnamed allows objects without a name.
	allowUnnamed bool
	// expandedBytes bounds what aliases can make of the file as a whole.
	expandedBytes int
}

func mappingValue(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return resolveAlias(mapping.Content[i+1])
		}
	}
	return &yaml.Node{}
}

// walkNode takes a document, which may be a list. The items of a typed list, such as a
// PodList, may leave their kind to be implied.
func (p *parser) walkNode(node *yaml.Node, implied schema.GroupVersionKind, depth int, visit func(*yaml.Node, schema.GroupVersionKind) error) error {
	node = resolveAlias(node)
	if p.expandedBytes += 16; depth > MaxDepth || p.expandedBytes > 2*MaxFileBytes {
		return errorAtLine(node.Line, "with its aliases expanded, the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	items := node
	if itemKind, isList := strings.CutSuffix(mappingValue(node, "kind").Value, "List"); isList && mappingValue(node, "items").Kind != 0 {
		items, implied = mappingValue(node, "items"), schema.FromAPIVersionAndKind(mappingValue(node, "apiVersion").Value, itemKind)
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

func (p *parser) addObject(node *yaml.Node, implied schema.GroupVersionKind) error {
	if node.Kind != yaml.MappingNode {
		return &Error{Line: node.Line, Err: errNotAnObject}
	}
	data, err := encodeJSON(node, nil)
	if err != nil {
		return err
	}
	p.expandedBytes += len(data)
	object := Object{Unstructured: &unstructured.Unstructured{}, File: p.file, originalJSON: data, parser: p, index: len(p.objects)}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return errorAtLine(node.Line, "%w", err)
	}
	if object.GetKind() == "" && implied.Kind != "" {
		object.SetGroupVersionKind(implied)
	}
	_, versionErr := schema.ParseGroupVersion(object.GetAPIVersion())
	switch {
	case object.GetAPIVersion() == "" && object.GetKind() == "" && object.Object["metadata"] == nil:
		return &Error{Line: node.Line, Err: errNotAnObject}
	case object.GetAPIVersion() == "" || versionErr != nil:
		return errorAtLine(node.Line, "the object needs an apiVersion, such as apps/v1")
	case object.GetKind() == "":
		return errorAtLine(node.Line, "the object has no kind")
	case object.GetKind() == "Kustomization" && strings.HasPrefix(object.GetAPIVersion(), "kustomize.config.k8s.io/"):
		return errorAtLine(node.Line, "this is a kustomization; give its folder to -k")
	case object.GetName() == "" && !p.allowUnnamed:
		return errorAtLine(node.Line, "the %s needs a metadata.name, as text", object.GetKind())
	}
	p.objects = append(p.objects, object)
	return nil
}
