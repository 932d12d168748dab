package rollout

import (
	"strings"
	"testing"
)

func TestAQuotedMessageIsShortAndHasNoSecretOfAURL(t *testing.T) {
	got := shorten("denied: postgres://app:hunter2@db/shop?token=hunter2 " + strings.Repeat("é", 1000))
	hasNoSecret := !strings.Contains(got, "hunter2") && strings.HasPrefix(got, "denied: postgres://db/shop")
	if !hasNoSecret || len([]rune(got)) > maxQuotedRunes+1 {
		t.Errorf("got %q", got)
	}
}
