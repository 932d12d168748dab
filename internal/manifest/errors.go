package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// Error is a problem with an input file.
type Error struct {
	// File is the file's path, or a description such as "standard input".
	File string
	// Line counts from 1. It is zero if the problem concerns the file as a whole.
	Line int
	// Err is the cause, and is never nil.
	Err error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// errorAtLine returns an *Error without a file name, which withFileName adds later.
func errorAtLine(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// atLine returns err as an *Error at a line, or nil if err is nil.
func atLine(line int, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Line: line, Err: err}
}

// withFileName returns err as an *Error in the given file. It keeps the line, if err has one.
func withFileName(file string, err error) error {
	if located, ok := errors.AsType[*Error](err); ok {
		located.File = file
		return located
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated
	}
	return &Error{File: file, Err: err}
}

// pathError unwraps an error of the file system, whose message would repeat the path.
func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &Error{File: path, Err: err}
}

func tooDeepError(line int) error {
	return errorAtLine(line, "nested more than %d deep, which is the limit", MaxDepth)
}
