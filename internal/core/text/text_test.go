package text

import "testing"

func TestTextFromOutsideCannotControlATerminal(t *testing.T) {
	if got, want := Escape("a\x1b[2J\r\u009b\u202eé\nb"), `a\x1b[2J\r\u009b\u202eé`+"\nb"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
