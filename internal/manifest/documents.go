package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// maxValues limits the number of values in one document, because parsed nodes can take a hundred times the
// memory of dense text. No object within MaxObjectBytes has this many, nor does a realistic List within
// MaxFileBytes.
const maxValues = 4_000_000

var errTooManyValues = fmt.Errorf(
	"the document has over %d values, which is the limit; an object may have %d MiB, and a list can be split with ---",
	maxValues, MaxObjectBytes>>20)

// documents yields the root node of each document in a file. An error is the last thing that it yields.
type documents = iter.Seq2[*yaml.Node, error]

// startOfJSON matches text that opens like a JSON object, or like an array of objects.
var startOfJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)

// parseDocuments parses a file as JSON or as YAML, according to its content.
func parseDocuments(data []byte) documents {
	if !startOfJSON.Match(data) {
		return yamlDocuments(data, nil)
	}
	// Text that only starts like JSON may be YAML in flow style, or JSON values separated by "---".
	if !isJSON(data) && isYAML(data) {
		return yamlDocuments(data, nil)
	}
	return jsonDocuments(data)
}

func isYAML(data []byte) bool {
	for _, err := range yamlDocuments(data, nil) {
		if err != nil {
			return false
		}
	}
	return true
}

// yamlDocuments parses YAML. Its nodes and its errors have the line numbers that lines gives them.
func yamlDocuments(data []byte, lines lineMap) documents {
	return func(yield func(*yaml.Node, error) bool) {
		source := &valueCounter{Reader: bytes.NewReader(data)}
		decoder := yaml.NewDecoder(source)
		for {
			source.values = 0
			var document yaml.Node
			err := decoder.Decode(&document)
			switch {
			case errors.Is(err, io.EOF):
				return
			case source.values > maxValues:
				yield(nil, errTooManyValues)
				return
			case err != nil:
				yield(nil, yamlError(err, data, lines))
				return
			case len(document.Content) == 0:
				continue
			}
			lines.renumber(&document)
			if !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

// valueCounter enforces maxValues, for which the YAML library has no option. It estimates the number of values
// by counting the indicators that can start one, as the library reads them.
type valueCounter struct {
	io.Reader
	values int
}

func (c *valueCounter) Read(buffer []byte) (int, error) {
	n, err := c.Reader.Read(buffer)
	for _, indicator := range []string{",", "[", "{", "- ", "-\n", ": ", ":\n", "? "} {
		c.values += bytes.Count(buffer[:n], []byte(indicator))
	}
	if c.values > maxValues {
		return 0, errTooManyValues
	}
	return n, err
}

// yamlError rewords an error of the YAML library, and gives it a line that exists in data.
func yamlError(err error, data []byte, lines lineMap) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	lastLine := 1 + bytes.Count(bytes.TrimRight(data, "\r\n"), []byte("\n"))
	line := lines.inFile(min(problem.Mark.Line, lastLine))
	contextLine := lines.inFile(problem.ContextMark.Line)
	cause := problem.Message
	switch {
	case strings.Contains(cause, "max depth"):
		return tooDeepError(line)
	case problem.Stage == yaml.ReaderStage:
		return errorAtLine(lines.inFile(firstUnreadableLine(data)), "%s; save the file as UTF-8, or unpack it", cause)
	case strings.Contains(cause, "cannot start any token"):
		return errorAtLine(line, "%s: %q", cause, characterAt(data, problem.Mark))
	case contextLine != 0 && contextLine != line:
		return errorAtLine(line, "%s, %s that starts on line %d", cause, problem.ContextMsg, contextLine)
	default:
		return errorAtLine(line, "%s", cause)
	}
}

// firstUnreadableLine returns the first line with invalid UTF-8 or a control character, or 1 if there is none.
func firstUnreadableLine(data []byte) int {
	offset := bytes.IndexFunc(data, func(r rune) bool {
		isControl := r < ' ' && !strings.ContainsRune("\t\r\n", r)
		return r == utf8.RuneError || isControl
	})
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}

// characterAt returns the character that the YAML library has marked, or "" if the mark is past the end.
func characterAt(data []byte, mark yaml.Mark) string {
	for index := 0; index < mark.Index && len(data) > 0; index++ {
		_, size := utf8.DecodeRune(data)
		data = data[size:]
	}
	_, size := utf8.DecodeRune(data)
	return string(data[:size])
}
