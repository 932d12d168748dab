package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxStreamBytes limits a file that Stream reads.
const MaxStreamBytes = 4 << 30

// ErrStreamTooLarge is the error for a file that exceeds MaxStreamBytes.
var ErrStreamTooLarge = fmt.Errorf("the file is over the limit of %d GiB", MaxStreamBytes>>30)

// Stream reads a large YAML or JSON file, such as the output of "kubectl get -A -o yaml", and holds only one
// object in memory at a time. It passes each document, and each item of a List, to visit as JSON. The List
// itself is passed after its items, and without them.
//
// Stream stops at the first error, including one from visit, and returns it as an *Error with the given name.
func Stream(name string, source io.Reader, visit func(data []byte) error) error {
	limiter := &sizeLimiter{source: transform.NewReader(source, unicode.BOMOverride(transform.Nop))}
	reader := bufio.NewReaderSize(limiter, 64<<10)
	checkAndVisit := func(data []byte) error {
		limiter.objectBytes = 0
		if len(data) > MaxObjectBytes && len(compact(data)) > MaxObjectBytes {
			return errObjectTooLarge
		}
		return visit(data)
	}
	read := streamYAML
	start, _ := reader.Peek(512)
	if startOfJSON.Match(start) {
		read = streamJSON
	}
	if err := read(reader, checkAndVisit); err != nil {
		// If a limit stopped the input, the parser's own error is only a symptom.
		return withFileName(name, cmp.Or(limiter.err, err))
	}
	return nil
}

func compact(data []byte) []byte {
	var buffer bytes.Buffer
	_ = json.Compact(&buffer, data) // The data is known to be valid JSON.
	return buffer.Bytes()
}

var errObjectTooLarge = fmt.Errorf("an object is over the limit of %d MiB", MaxObjectBytes>>20)

// maxObjectTextBytes limits the text of one object, which indentation can make several times longer than its
// compact JSON.
const maxObjectTextBytes = 8 * MaxObjectBytes

// sizeLimiter fails a read once the file or the current object is too large, before a parser can buffer more.
type sizeLimiter struct {
	source     io.Reader
	totalBytes int64
	// objectBytes counts the bytes read since the last complete object. Stream resets it.
	objectBytes int64
	// err names the limit that was exceeded, if any.
	err error
}

func (l *sizeLimiter) Read(buffer []byte) (int, error) {
	n, err := l.source.Read(buffer)
	l.totalBytes += int64(n)
	l.objectBytes += int64(n)
	switch {
	case l.totalBytes > MaxStreamBytes:
		l.err = ErrStreamTooLarge
	case l.objectBytes > maxObjectTextBytes:
		l.err = errObjectTooLarge
	}
	return n, cmp.Or(l.err, err)
}
