package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	errTruncated  = errors.New("the file ends too soon; it may have been cut short")
	errLogsInDump = errors.New(`the logs of "kubectl cluster-info dump" start here; ` +
		"give that command --output-directory, and join its JSON or YAML files")
)

// startOfLogs starts the line with which "kubectl cluster-info dump" introduces a container's log among its lists.
const startOfLogs = "==== START logs"

// jsonStream reads a sequence of JSON objects, or of arrays of objects.
type jsonStream struct {
	decoder *jsontext.Decoder
	visit   func(part) error
	// uncounted is the text that the decoder has read, from offset on. line is the line number at that offset.
	uncounted bytes.Buffer
	offset    int64
	line      int
}

// streamJSON passes each object to visit, in the order that Stream promises.
func streamJSON(reader *bufio.Reader, visit func(part) error) error {
	s := &jsonStream{visit: visit, line: 1}
	s.decoder = jsontext.NewDecoder(io.TeeReader(reader, &s.uncounted), lenientJSON)
	for {
		token, err := s.decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && s.continuesWith("---"):
			// JSON documents that are separated in this way are YAML.
			splitter := newYAMLSplitter(visit)
			splitter.lineNumber = s.line - 1
			return splitter.read(bufio.NewReader(io.MultiReader(&s.uncounted, reader)))
		case err != nil && s.continuesWith(startOfLogs):
			return atLine(s.line, errLogsInDump)
		case err != nil:
		case token.Kind() == '[':
			err = s.readArray()
		default:
			err = s.readObject(token)
		}
		if err != nil {
			return s.explain(err)
		}
	}
}

// lineAt returns the line of an offset in the file. The offsets of successive calls must not decrease.
func (s *jsonStream) lineAt(offset int64) int {
	counted := s.uncounted.Next(int(max(offset-s.offset, 0)))
	s.offset += int64(len(counted))
	s.line += bytes.Count(counted, []byte("\n"))
	return s.line
}

// skipToNextToken counts the lines up to the token that the decoder has not consumed, and returns the text from there.
func (s *jsonStream) skipToNextToken() []byte {
	s.lineAt(s.decoder.InputOffset())
	rest := bytes.TrimLeft(s.uncounted.Bytes(), " \t\r\n")
	s.lineAt(s.offset + int64(s.uncounted.Len()-len(rest)))
	return rest
}

// continuesWith reports whether the next token starts with the text, as far as the decoder has read it.
func (s *jsonStream) continuesWith(text string) bool {
	rest := s.skipToNextToken()
	return len(rest) > 0 && strings.HasPrefix(text, string(rest[:min(len(rest), len(text))]))
}

// explain tells a truncated file from other syntax errors, and gives the latter their line.
func (s *jsonStream) explain(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	case !isSyntax:
		return err
	case strings.Contains(err.Error(), "max depth"):
		// The decoder has a depth limit of its own, far above MaxDepth.
		return tooDeepError(s.line)
	}
	return atLine(s.lineAt(syntax.ByteOffset), syntax.Err)
}

// readArray reads an array of objects, whose opening bracket has been read.
func (s *jsonStream) readArray() error {
	for {
		token, err := s.decoder.ReadToken()
		if err != nil || token.Kind() == ']' {
			return err
		}
		if err := s.readObject(token); err != nil {
			return err
		}
	}
}

// readObject reads an object whose first token has been read. It visits the object's items, if it has any, and
// then an object with all its other fields.
func (s *jsonStream) readObject(first jsontext.Token) error {
	line := s.lineAt(s.decoder.InputOffset())
	if first.Kind() != '{' {
		return atLine(line, errNotAnObject)
	}
	otherFields := map[string]json.RawMessage{}
	for s.decoder.PeekKind() != '}' {
		token, err := s.decoder.ReadToken()
		if err != nil {
			return err
		}
		if key := token.String(); key == "items" {
			err = s.readItems(metav1.TypeMeta{APIVersion: textOf(otherFields["apiVersion"]), Kind: textOf(otherFields["kind"])})
		} else {
			otherFields[key], _, err = s.readValue()
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	data, _ := json.Marshal(otherFields) // The values are known to be valid JSON.
	return s.visit(part{data: data, line: line})
}

// textOf returns the value of a JSON string, or "" for anything else.
func textOf(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

// readItems reads the value of an items key, which is an array or null.
func (s *jsonStream) readItems(list metav1.TypeMeta) error {
	opening, err := s.decoder.ReadToken()
	if err != nil || opening.Kind() == 'n' {
		return err
	}
	if opening.Kind() != '[' {
		return errorAtLine(s.lineAt(s.decoder.InputOffset()), "items is not a list")
	}
	for s.decoder.PeekKind() != ']' {
		item, line, err := s.readValue()
		if err != nil {
			return err
		}
		if err := s.visit(part{data: item, line: line, isItem: true, list: list}); err != nil {
			return err
		}
	}
	_, err = s.decoder.ReadToken()
	return err
}

// readValue returns the next value, and the line on which it starts.
func (s *jsonStream) readValue() (value json.RawMessage, line int, err error) {
	borrowed, err := s.decoder.ReadValue()
	if err != nil {
		return nil, 0, err
	}
	value = bytes.Clone(borrowed)
	line = s.lineAt(s.decoder.InputOffset() - int64(len(value)))
	if exceedsMaxDepth(value) {
		return nil, 0, tooDeepError(line)
	}
	return value, line, nil
}

// exceedsMaxDepth counts the brackets of valid JSON, apart from those in strings.
func exceedsMaxDepth(data []byte) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth {
		return false
	}
	depth := 0
	inString := false
	for i := 0; i < len(data) && depth <= MaxDepth; i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == '{' || c == '['):
			depth++
		case !inString && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > MaxDepth
}
