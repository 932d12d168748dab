package manifest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

var errTruncated = errors.New("the file ends too soon; it may have been cut short")

// streamJSON passes each object in a sequence of JSON objects to visit, in the order that Stream promises.
func streamJSON(reader *bufio.Reader, visit func([]byte) error) error {
	decoder := json.NewDecoder(reader)
	for {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return jsonStreamError(err, decoder.InputOffset())
		case token != json.Delim('{'):
			return errNotAnObject
		}
		if err := streamJSONObject(decoder, visit); err != nil {
			return jsonStreamError(err, decoder.InputOffset())
		}
	}
}

// jsonStreamError tells a truncated file from other syntax errors, and gives the latter their offset.
func jsonStreamError(err error, offset int64) error {
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case isSyntax && !strings.Contains(err.Error(), "unexpected end"):
		return fmt.Errorf("near byte %d: %w", offset, syntax)
	case isSyntax || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	}
	return err
}

// streamJSONObject reads an object whose opening brace has been read. It visits the object's items, if it has
// any, and then an object with all its other fields.
func streamJSONObject(decoder *json.Decoder, visit func([]byte) error) error {
	otherFields := map[string]json.RawMessage{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			err = streamJSONItems(decoder, visit)
		} else {
			otherFields[fmt.Sprint(key)], err = readJSONValue(decoder)
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	data, _ := json.Marshal(otherFields) // The values are known to be valid JSON.
	return visit(data)
}

// streamJSONItems reads the value of an items key, which is an array or null.
func streamJSONItems(decoder *json.Decoder, visit func([]byte) error) error {
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return err
	}
	if opening != json.Delim('[') {
		return errors.New("items is not a list")
	}
	for decoder.More() {
		item, err := readJSONValue(decoder)
		if err != nil {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

func readJSONValue(decoder *json.Decoder) (json.RawMessage, error) {
	var value json.RawMessage
	err := decoder.Decode(&value)
	// The decoder has a depth limit of its own, far above MaxDepth.
	overDecoderLimit := err != nil && strings.Contains(err.Error(), "max depth")
	if overDecoderLimit || exceedsMaxDepth(value) {
		return nil, fmt.Errorf("near byte %d: nested more than %d deep, which is the limit", decoder.InputOffset(), MaxDepth)
	}
	return value, err
}

// exceedsMaxDepth counts the brackets of valid JSON, apart from those in strings.
func exceedsMaxDepth(data []byte) bool {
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
