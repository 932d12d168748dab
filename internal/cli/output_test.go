package cli

import "testing"

func TestTextFromOutsideCannotSteerATerminal(t *testing.T) {
	if got, want := plain("a\x1b[2J\r\u009b\u202eé\nb"), `a\x1b[2J\r\u009b\u202eé`+"\nb"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPathsAreQuotedOnlyWhereAShellNeedsIt(t *testing.T) {
	for path, want := range map[string]string{"/a/b-c.d": "/a/b-c.d", "/my files/it's $x": `'/my files/it'\''s $x'`} {
		if got := shellWord(path); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
