package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-k8s/muster/internal/core/text"
)

// These are the limits on input.
const (
	// MaxFileBytes limits a file that Parse reads. Stream has MaxStreamBytes instead.
	MaxFileBytes = 64 << 20
	// MaxObjectBytes limits one object, as JSON. It equals the API server's limit on a request body.
	MaxObjectBytes = 3 << 20
	// MaxDepth limits how deeply mappings and lists are nested.
	MaxDepth = 200
)

// Object is one object of a manifest, together with its place in the file. Copies of an Object share one
// Unstructured, which callers may change.
type Object struct {
	*unstructured.Unstructured
	// File is the name that errors give for the object's file.
	File string

	// originalJSON is the object as the file has it, whatever has been changed since.
	originalJSON []byte
	// parser and index find the object in its file again, when an error needs a line number.
	parser *parser
	index  int
}

// String returns the object's kind and name, such as "Deployment web". Control characters are escaped.
func (o Object) String() string {
	return strings.TrimSpace(text.Escape(o.GetKind() + " " + o.GetName()))
}

// HelmHookAnnotation marks an object as a hook of a Helm release.
const HelmHookAnnotation = "helm.sh/hook"

// isGeneratedHook reports whether the object is a Helm hook whose name the API server generates.
func (o Object) isGeneratedHook() bool {
	return o.GetGenerateName() != "" && o.GetAnnotations()[HelmHookAnnotation] != ""
}

// FieldError returns err as an *Error at the line of a field, such as spec.containers[0].image. If the file
// does not set that field, the line is that of its nearest ancestor. An empty path means the whole object.
func (o Object) FieldError(path string, err error) error {
	node := o.parser.objectNode(o.index)
	nearest := position{line: node.Line}
	_, _ = encodeJSON(node, func(p position) {
		if len(p.path) > len(nearest.path) && isWithin(path, p.path) {
			nearest = p
		}
	})
	return &Error{File: o.File, Line: nearest.line, Err: fmt.Errorf("%s: %w", o, err)}
}

// isWithin reports whether path is the field ancestor, or something inside that field.
func isWithin(path, ancestor string) bool {
	rest, found := strings.CutPrefix(path, ancestor)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
