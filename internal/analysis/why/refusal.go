package why

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// refusalPreamble is all that comes before the server's reason.
	refusalPreamble = regexp.MustCompile(`^.*?(is forbidden: |Error creating: |failed error: )+(\S+ "[^"]*" is forbidden: )?`)
	exceededQuota   = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)`)
)

// refusalFixes go by the API server's words, which are all that it gives.
var refusalFixes = []struct{ sign, mend string }{
	{"must specify", "give every container those requests and limits"},
	{"violates PodSecurity", "bring the template's securityContext in line with the namespace's pod security level"},
	{"serviceaccount", "create that service account"},
	{"PriorityClass", "create that PriorityClass"},
	{"RuntimeClass", "create that RuntimeClass"},
	{"failed calling webhook", "bring that webhook's server back"},
	{"usage per", "bring the template's resources within the namespace's LimitRange"},
	{"", "change the template so that it is admitted"},
}

// explainRefusedCreate explains an event or a condition that tells of a create which the server turned down.
func explainRefusedCreate(text, message string, since time.Time) *Finding {
	reason := refusalPreamble.ReplaceAllString(message, "")
	cause := stuck(AdmissionRefused, "the API server refuses: "+reason)
	if quota := exceededQuota.FindStringSubmatch(reason); quota != nil {
		cause = stuck(QuotaExceeded, fmt.Sprintf("one more needs %s, and the quota %s has %s in use of %s", quota[2], quota[1], quota[3], quota[4]), "raise the quota "+quota[1])
	}
	for _, known := range refusalFixes {
		if len(cause.fixes) == 0 && strings.Contains(reason, known.sign) {
			cause.fixes = []string{known.mend}
		}
	}
	f := stuck(cause.Code, text).because(cause)
	f.since = since
	return f
}
