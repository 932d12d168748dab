package why

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// refusalPreamble matches what a controller and the API server put before the reason for a refusal.
	refusalPreamble = regexp.MustCompile(`^.*?(is forbidden: |Error creating: |failed error: )+(\S+ "[^"]*" is forbidden: )?`)
	// exceededQuota matches a refusal by the ResourceQuota admission plugin.
	exceededQuota = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)`)
)

// refusalFixes recognises a refusal by a part of its message, because an event or a condition keeps nothing else
// of the API server's error. The first match wins.
var refusalFixes = []struct{ substring, fix string }{
	{"must specify", "give every container those requests and limits"},
	{"violates PodSecurity", "bring the template's securityContext in line with the namespace's pod security level"},
	{"serviceaccount", "create that service account"},
	{"PriorityClass", "create that PriorityClass"},
	{"RuntimeClass", "create that RuntimeClass"},
	{"failed calling webhook", "bring that webhook's server back"},
	{"usage per", "bring the template's resources within the namespace's LimitRange"},
}

// explainRefusedCreate returns a finding with the given message, and with one cause: the API server's reason for
// refusing a create. The refusal is the message of the event or the condition that reported it.
func explainRefusedCreate(message, refusal string, since time.Time) *Finding {
	cause := describeRefusal(refusalPreamble.ReplaceAllString(refusal, ""))
	finding := stuck(cause.Code, message).because(cause)
	finding.since = since
	return finding
}

func describeRefusal(reason string) *Finding {
	if match := exceededQuota.FindStringSubmatch(reason); match != nil {
		quota := match[1]
		message := fmt.Sprintf("one more needs %s, and the quota %s has %s in use of %s", match[2], quota, match[3], match[4])
		return stuck(QuotaExceeded, message, "raise the quota "+quota)
	}
	return stuck(AdmissionRefused, "the API server refuses: "+reason, fixForRefusal(reason))
}

func fixForRefusal(reason string) string {
	for _, known := range refusalFixes {
		if strings.Contains(reason, known.substring) {
			return known.fix
		}
	}
	return "change the template so that it is admitted"
}
