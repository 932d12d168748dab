// Package manifest reads Kubernetes objects from files, as people save them.
package manifest

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The limits on input.
const (
	MaxFileBytes   = 64 << 20
	MaxObjectBytes = 3 << 20
	MaxDepth       = 200
)

// Object is one object of a manifest, and where it was written.
type Object struct {
	*unstructured.Unstructured
	File string

	// originalJSON is the object as JSON, before any change. It is the one with that index in its source.
	originalJSON []byte
	parser       *parser
	index        int
}

// Error is a mistake at some place in a file.
type Error struct {
	File string
	// Line is zero if the mistake is in the file as a whole.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// errorAtLine is a mistake in a file that is named further up.
func errorAtLine(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

func withFileName(file string, err error) error {
	if located, ok := errors.AsType[*Error](err); ok {
		located.File = file
		return located
	}
	return &Error{File: file, Err: err}
}

// String names the object: Deployment web.
func (o Object) String() string { return strings.TrimSpace(o.GetKind() + " " + o.GetName()) }

// FieldError blames the field with the given path, such as spec.containers[0].image,
// or the nearest thing to it that the file has.
func (o Object) FieldError(path string, err error) error {
	tree := o.parser.objectNode(o.index)
	line, longest := tree.Line, 0
	_, _ = encodeJSON(tree, func(p position) {
		rest, within := strings.CutPrefix(path, p.path)
		if within && len(p.path) > longest && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			line, longest = p.line, len(p.path)
		}
	})
	return &Error{File: o.File, Line: line, Err: fmt.Errorf("%s: %w", o, err)}
}
