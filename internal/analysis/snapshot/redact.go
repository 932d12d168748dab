package snapshot

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// redactor replaces values that may be secret with salted digests. Equal values get equal digests, so a
// manifest that is redacted with the same salt can still be compared with a snapshot.
type redactor struct{ salt string }

const redactedPrefix = "redacted-"

// digest returns the replacement for a JSON value. Anything but a non-empty string is returned unchanged.
func (r *redactor) digest(value any) any {
	plain, isString := value.(string)
	if !isString || plain == "" {
		return value
	}
	mac := hmac.New(sha256.New, []byte(r.salt))
	mac.Write([]byte(plain))
	return redactedPrefix + hex.EncodeToString(mac.Sum(nil)[:12])
}

// isPublicAnnotation reports whether an annotation is kept unredacted. Controllers read those of Kubernetes
// and Muster, so these are kept, apart from the few that hold text from the user.
func isPublicAnnotation(key string) bool {
	switch key {
	case "kubernetes.io/change-cause", "kubernetes.io/description", corev1.LastAppliedConfigAnnotation:
		return false
	}
	domain, _, _ := strings.Cut(key, "/")
	domain = "." + domain
	return strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".muster.dev")
}

// redact redacts a decoded JSON value in place. It recognizes fields by name at any depth, so it handles a pod
// template wherever a kind keeps one.
func (r *redactor) redact(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			r.redact(item)
		}
	case map[string]any:
		for name, field := range v {
			r.redactField(name, field)
		}
	}
}

func (r *redactor) redactField(name string, field any) {
	list, _ := field.([]any)
	entries, _ := field.(map[string]any)
	switch name {
	case "httpGet":
		// A probe's query string may hold a token.
		path, _ := entries["path"].(string)
		if strings.Contains(path, "?") {
			entries["path"] = r.digest(path)
		}
		r.redact(field)
	case "command", "args", "mountOptions":
		for i := range list {
			list[i] = r.digest(list[i])
		}
	case "env", "httpHeaders":
		for _, item := range list {
			if pair, _ := item.(map[string]any); pair["value"] != nil {
				pair["value"] = r.digest(pair["value"])
			}
		}
	case "annotations", "parameters", "volumeAttributes", "options":
		for key := range entries {
			if name != "annotations" || !isPublicAnnotation(key) {
				entries[key] = r.digest(entries[key])
			}
		}
	default:
		r.redact(field)
	}
}

// Redact redacts a decoded manifest in place, with the snapshot's salt, so that it can be compared with the
// snapshot's objects. It does nothing if the snapshot is not redacted.
func (s *Snapshot) Redact(manifest map[string]any) {
	if s.redactor != nil {
		s.redactor.redact(manifest)
	}
}
