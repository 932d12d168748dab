package harness

import "path/filepath"

// Fix is a fix in the JSON of "muster why" and "muster plan".
type Fix struct {
	Message, Command string
	Verified         bool
	Notes            []string
	Nodes            []NewNodes
}

// NewNodes are the nodes that a Fix adds.
type NewNodes struct {
	Count      int
	Like, Zone string
}

// Paste runs a line in a shell that finds kubectl and muster, and fails the test unless it succeeds.
func (s *Shell) Paste(line string) {
	s.T.Helper()
	if line == "" {
		s.T.Fatal("there is no command to paste")
	}
	s.Run("", "/usr/bin/env", "PATH="+filepath.Dir(ProgramPath(s.T, "kubectl")), "/bin/sh", "-c", line)
}
