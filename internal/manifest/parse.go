package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	var documents []*yaml.Node
	if err == nil {
		documents, err = parseDocuments(data)
	}
	for i := 0; err == nil && i < len(documents); i++ {
		err = p.add(documents[i], schema.GroupVersionKind{}, 0)
	}
	if err != nil {
		return p.objects, inFile(p.file, err)
	}
	return p.objects, nil
}

var startOfJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)

func parseDocuments(data []byte) ([]*yaml.Node, error) {
	if !startOfJSON.Match(data) {
		return parseYAML(data)
	}
	documents, jsonErr := parseJSON(data)
	if jsonErr == nil {
		return documents, nil
	}
	if documents, err := parseYAML(data); err == nil {
		return documents, nil // YAML in flow style, or JSON with "---" between values
	}
	return nil, jsonErr
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, yamlError(err, data)
		}
		documents = append(documents, document.Content...)
	}
}

func yamlError(err error, data []byte) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	lastLine := 1 + bytes.Count(bytes.TrimRight(data, "\r\n"), []byte("\n"))
	switch line, cause := min(problem.Mark.Line, lastLine), problem.Message; {
	case strings.Contains(cause, "max depth"):
		return atLine(line, "nested more than %d deep, which is the limit", MaxDepth)
	case problem.Stage == yaml.ReaderStage:
		return atLine(firstUnreadableLine(data), "%s; save the file as UTF-8", cause)
	case problem.ContextMark.Line != 0 && problem.ContextMark.Line != line:
		return atLine(line, "%s, %s that starts on line %d", cause, problem.ContextMsg, problem.ContextMark.Line)
	default:
		return atLine(line, "%s", cause)
	}
}

func firstUnreadableLine(data []byte) int {
	offset := bytes.IndexFunc(data, func(r rune) bool { return r == '\uFFFD' || r < ' ' && !strings.ContainsRune("\t\r\n", r) })
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}

// parser gathers the objects of a file.
type parser struct {
	file    string
	objects []Object
	// nameless allows objects without a name.
	nameless bool
	// expanded bounds what aliases can make of the file as a whole.
	expanded int
}

func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return resolve(mapping.Content[i+1])
		}
	}
	return &yaml.Node{}
}

// add takes a document, which may be a list. The items of a typed list, such as a
// PodList, may leave their kind to be implied.
func (p *parser) add(node *yaml.Node, implied schema.GroupVersionKind, depth int) error {
	node = resolve(node)
	if p.expanded += 16; depth > MaxDepth || p.expanded > 2*MaxFileBytes {
		return atLine(node.Line, "with its aliases expanded, the file is over the limit of %d MiB", MaxFileBytes>>20)
	}
	items := node
	if itemKind, isList := strings.CutSuffix(child(node, "kind").Value, "List"); isList && child(node, "items").Kind != 0 {
		items, implied = child(node, "items"), schema.FromAPIVersionAndKind(child(node, "apiVersion").Value, itemKind)
	}
	switch {
	case items.ShortTag() == "!!null":
		return nil
	case items.Kind != yaml.SequenceNode:
		return p.addObject(node, implied)
	}
	for _, item := range items.Content {
		if err := p.add(item, implied, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) addObject(node *yaml.Node, implied schema.GroupVersionKind) error {
	if node.Kind != yaml.MappingNode {
		return &Error{Line: node.Line, Err: errNotAnObject}
	}
	data, err := encode(node, nil)
	if err != nil {
		return err
	}
	p.expanded += len(data)
	object := Object{Unstructured: &unstructured.Unstructured{}, File: p.file, node: node}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return atLine(node.Line, "%w", err)
	}
	if object.GetKind() == "" && implied.Kind != "" {
		object.SetGroupVersionKind(implied)
	}
	_, versionErr := schema.ParseGroupVersion(object.GetAPIVersion())
	switch {
	case object.GetAPIVersion() == "" && object.GetKind() == "" && object.Object["metadata"] == nil:
		return &Error{Line: node.Line, Err: errNotAnObject}
	case object.GetAPIVersion() == "" || versionErr != nil:
		return atLine(node.Line, "the object needs an apiVersion, such as apps/v1")
	case object.GetKind() == "":
		return atLine(node.Line, "the object has no kind")
	case object.GetKind() == "Kustomization" && strings.HasPrefix(object.GetAPIVersion(), "kustomize.config.k8s.io/"):
		return atLine(node.Line, "this is a kustomization; give its folder to -k")
	case object.GetName() == "" && !p.nameless:
		return atLine(node.Line, "the %s needs a metadata.name, as text", object.GetKind())
	}
	p.objects = append(p.objects, object)
	return nil
}
