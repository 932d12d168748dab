package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxStreamBytes limits a file that Stream reads.
const MaxStreamBytes = 4 << 30

// ErrStreamTooLarge is the error for a file that exceeds MaxStreamBytes.
var ErrStreamTooLarge = fmt.Errorf("the file is over the limit of %d GiB", MaxStreamBytes>>30)

// Stream reads a large YAML or JSON file, such as the output of "kubectl get -A -o yaml", and holds only a few
// megabytes of it in memory at a time. It passes each document, and each item of a list or an array, to decode. A list
// itself is passed after its items, and without them.
//
// Stream stops at the first error, including one from using an object, and returns it as an *Error with the given name.
func Stream(name string, source io.Reader, decode StreamDecoder) error {
	source, err := decompress(source)
	if err != nil {
		return withFileName(name, err)
	}
	limiter := &sizeLimiter{source: transform.NewReader(source, unicode.BOMOverride(transform.Nop))}
	reader := bufio.NewReaderSize(limiter, 64<<10)
	resolver := &kindResolver{decoding: &decodeQueue{decode: decode}}
	checkAndVisit := func(p part) error {
		limiter.objectBytes = 0
		if len(p.data) > MaxObjectBytes && len(compact(p.data)) > MaxObjectBytes {
			return atLine(p.line, errObjectTooLarge)
		}
		return resolver.add(p)
	}
	read := streamYAML
	start, _ := reader.Peek(512)
	if startOfJSON.Match(start) {
		read = streamJSON
	}
	readErr := read(reader, checkAndVisit)
	// An error in an object comes before whatever stopped the reading. If a limit stopped that, the parser's own error is
	// only a symptom.
	if err := cmp.Or(resolver.decoding.finish(), limiter.err, readErr); err != nil {
		return withFileName(name, err)
	}
	return nil
}

// decompress returns the content of a gzip file, and any other file as it is.
func decompress(source io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	reader := bufio.NewReader(source)
	start, err := reader.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) != gzipMagic {
		return reader, nil
	}
	return gzip.NewReader(reader)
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
	if l.err != nil {
		// A reader may ignore an error that comes with data.
		return 0, l.err
	}
	return n, err
}
