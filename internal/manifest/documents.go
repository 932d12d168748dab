package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxValues bounds a document's tree, which takes a hundred times the memory of dense text. No object
// within its own limit has as many, and nor has a list of real ones within the file's.
const maxValues = 4_000_000

var errTooManyValues = fmt.Errorf("the document has over %d values, which is the limit; an object may have %d MiB, and a list can be split with ---", maxValues, MaxObjectBytes>>20)

// documents yields a file's trees one at a time, or what is wrong with the next.
type documents = iter.Seq2[*yaml.Node, error]

var startOfJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)

func parseDocuments(data []byte) documents {
	if !startOfJSON.Match(data) {
		return yamlDocuments(data)
	}
	// It may be YAML in flow style, or JSON with "---" between values.
	if !isJSON(data) && isYAML(data) {
		return yamlDocuments(data)
	}
	return jsonDocuments(data)
}

func isYAML(data []byte) bool {
	for _, err := range yamlDocuments(data) {
		if err != nil {
			return false
		}
	}
	return true
}

func yamlDocuments(data []byte) documents {
	return func(yield func(*yaml.Node, error) bool) {
		source := &valueCounter{Reader: bytes.NewReader(data)}
		for decoder := yaml.NewDecoder(source); ; source.values = 0 {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case errors.Is(err, io.EOF):
				return
			case source.values > maxValues:
				yield(nil, errTooManyValues)
				return
			case err != nil:
				yield(nil, yamlError(err, data))
				return
			case len(document.Content) > 0 && !yield(document.Content[0], nil):
				return
			}
		}
	}
}

// valueCounter counts what may start a value, since the parser takes no limit.
type valueCounter struct {
	io.Reader
	values int
}

func (c *valueCounter) Read(buffer []byte) (int, error) {
	n, err := c.Reader.Read(buffer)
	for _, mark := range []string{",", "[", "{", "- ", "-\n", ": ", ":\n", "? "} {
		c.values += bytes.Count(buffer[:n], []byte(mark))
	}
	if c.values > maxValues {
		return 0, errTooManyValues
	}
	return n, err
}

func yamlError(err error, data []byte) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	lastLine := 1 + bytes.Count(bytes.TrimRight(data, "\r\n"), []byte("\n"))
	switch line, cause := min(problem.Mark.Line, lastLine), problem.Message; {
	case strings.Contains(cause, "max depth"):
		return errorAtLine(line, "nested more than %d deep, which is the limit", MaxDepth)
	case problem.Stage == yaml.ReaderStage:
		return errorAtLine(firstUnreadableLine(data), "%s; save the file as UTF-8", cause)
	case problem.ContextMark.Line != 0 && problem.ContextMark.Line != line:
		return errorAtLine(line, "%s, %s that starts on line %d", cause, problem.ContextMsg, problem.ContextMark.Line)
	default:
		return errorAtLine(line, "%s", cause)
	}
}

func firstUnreadableLine(data []byte) int {
	offset := bytes.IndexFunc(data, func(r rune) bool { return r == '\uFFFD' || r < ' ' && !strings.ContainsRune("\t\r\n", r) })
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}
