package headroom_test

import (
	"testing"

	"github.com/muster-k8s/muster/internal/testing/transcript"
)

func TestTranscripts(t *testing.T) { transcript.RunAll(t, "testdata") }
