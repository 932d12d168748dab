package snapshot

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// redactor puts digests in the place of values that may be secret. Equal values get equal
// digests, so a manifest that is redacted with the same salt can be compared with a snapshot.
type redactor struct{ salt string }

const redactedPrefix = "redacted-"

func (r *redactor) digest(value any) any {
	text, isText := value.(string)
	if !isText || text == "" {
		return value
	}
	mac := hmac.New(sha256.New, []byte(r.salt))
	mac.Write([]byte(text))
	return redactedPrefix + hex.EncodeToString(mac.Sum(nil)[:12])
}

// isPublicAnnotation reports whether an annotation is one of Kubernetes' own or Muster's, which the controllers read.
func isPublicAnnotation(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	domain = "." + domain
	freeText := key == "kubernetes.io/change-cause" || key == "kubernetes.io/description" || key == corev1.LastAppliedConfigAnnotation
	return !freeText && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".muster.dev"))
}

// redact changes an object, as decoded from JSON, in place. It goes by the names of fields,
// and so finds a pod template wherever one is.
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
		if path, _ := entries["path"].(string); strings.Contains(path, "?") {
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

// Redact makes a manifest, as decoded from JSON, comparable with the snapshot's objects.
func (s *Snapshot) Redact(manifest map[string]any) {
	if s.redactor != nil {
		s.redactor.redact(manifest)
	}
}
