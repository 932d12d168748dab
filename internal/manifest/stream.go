package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxStreamBytes is the limit on a file that is read as a stream.
const MaxStreamBytes = 4 << 30

// ErrStreamTooLarge names that limit.
var ErrStreamTooLarge = fmt.Errorf("the file is over the limit of %d GiB", MaxStreamBytes>>30)

// Stream reads a file that may be far larger than a manifest, such as what "kubectl get -o json" or
// "-o yaml" wrote, and holds one object of it at a time. It passes each item of a list, and each
// document, to visit as JSON. A list comes after its items, and without them.
func Stream(name string, source io.Reader, visit func(data []byte) error) error {
	meter := &sizeLimiter{source: transform.NewReader(source, unicode.BOMOverride(transform.Nop))}
	reader := bufio.NewReaderSize(meter, 64<<10)
	checked := func(data []byte) error {
		if meter.object = 0; len(data) > MaxObjectBytes && len(compact(data)) > MaxObjectBytes {
			return errObjectTooLarge
		}
		return visit(data)
	}
	read := streamYAML
	if start, _ := reader.Peek(512); startOfJSON.Match(start) {
		read = streamJSON
	}
	if err := read(reader, checked); err != nil {
		return withFileName(name, cmp.Or(meter.err, err))
	}
	return nil
}

func compact(data []byte) []byte {
	var buffer bytes.Buffer
	_ = json.Compact(&buffer, data) // it has been parsed once
	return buffer.Bytes()
}

var (
	errObjectTooLarge = fmt.Errorf("an object is over the limit of %d MiB", MaxObjectBytes>>20)
	errTruncated      = errors.New("the file ends too soon; it may have been cut short")
)

// sizeLimiter keeps a stream, and what is buffered of one object, within the limits.
type sizeLimiter struct {
	source        io.Reader
	total, object int64
	err           error
}

func (m *sizeLimiter) Read(buffer []byte) (int, error) {
	n, err := m.source.Read(buffer)
	m.total, m.object = m.total+int64(n), m.object+int64(n)
	switch {
	case m.total > MaxStreamBytes:
		m.err = ErrStreamTooLarge
	case m.object > 8*MaxObjectBytes: // indentation can make an object several times longer
		m.err = errObjectTooLarge
	}
	return n, cmp.Or(m.err, err)
}

func streamJSON(reader *bufio.Reader, visit func([]byte) error) error {
	decoder := json.NewDecoder(reader)
	for {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil && token != json.Delim('{'):
			err = errNotAnObject
		case err == nil:
			err = streamJSONObject(decoder, visit)
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !strings.Contains(err.Error(), "unexpected end") {
			return fmt.Errorf("near byte %d: %w", decoder.InputOffset(), syntax)
		} else if ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errTruncated
		} else if err != nil {
			return err
		}
	}
}

// streamJSONObject reads on from an opening brace.
func streamJSONObject(decoder *json.Decoder, visit func([]byte) error) error {
	value := func() (raw json.RawMessage, err error) {
		if err = decoder.Decode(&raw); tooDeep(raw) || err != nil && strings.Contains(err.Error(), "max depth") {
			err = fmt.Errorf("near byte %d: nested more than %d deep, which is the limit", decoder.InputOffset(), MaxDepth)
		}
		return raw, err
	}
	rest := map[string]json.RawMessage{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			err = streamJSONItems(decoder, value, visit)
		} else {
			rest[fmt.Sprint(key)], err = value()
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	data, _ := json.Marshal(rest) // its values have been parsed once
	return visit(data)
}

func streamJSONItems(decoder *json.Decoder, value func() (json.RawMessage, error), visit func([]byte) error) error {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	} else if opening != json.Delim('[') {
		return errors.New("items is not a list")
	}
	for decoder.More() {
		item, err := value()
		if err == nil {
			err = visit(item)
		}
		if err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= MaxDepth; i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > MaxDepth
}
