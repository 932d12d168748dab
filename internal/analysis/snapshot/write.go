package snapshot

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Write writes the snapshot as a JSON List with one item per line, and redacts values that may be secret. The
// snapshot must not come from a redacted file, whose values would be redacted twice.
func (s *Snapshot) Write(file io.Writer) error {
	r := &redactor{salt: rand.Text()}
	fileHeader := header{Version: formatVersion, Taken: s.Taken, Salt: r.salt, Unread: map[string]unread.Reason{}}
	for _, kind := range cluster.AllKinds() {
		if s.Has[kind] {
			fileHeader.Resources = append(fileHeader.Resources, kind.Resource())
		}
		if item := s.Unread[kind]; item != nil {
			fileHeader.Unread[kind.Resource()] = item.Reason
		}
	}
	headerJSON, err := json.Marshal(fileHeader)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	_, _ = fmt.Fprintf(out, `{"apiVersion":"v1","kind":"List","metadata":{},%q:%s,"items":[`, headerKey, headerJSON)
	separator := "\n"
	for _, object := range slices.Concat(s.objects[:]...) {
		data, err := s.encode(object, r)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator)
		_, _ = out.Write(data)
		separator = ",\n"
	}
	_, _ = out.WriteString("\n]}\n")
	return out.Flush() // Flush also returns the error of any earlier write.
}

// encode returns a redacted copy of an object as JSON, with its last applied fields in appliedAnnotation.
func (s *Snapshot) encode(object cluster.APIObject, r *redactor) ([]byte, error) {
	applied := s.LastApplied(cluster.RefOf(object))
	object = cluster.WithKind(object)
	// A webhook's clientConfig may have a secret in its URL, and the last applied fields would repeat it.
	switch config := object.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{}
		}
		applied = nil
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range config.Webhooks {
			config.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{}
		}
		applied = nil
	}
	if applied != nil {
		r.redact(applied)
		appliedJSON, err := json.Marshal(applied)
		if err != nil {
			return nil, err
		}
		object.SetAnnotations(workload.WithLabel(object.GetAnnotations(), appliedAnnotation, string(appliedJSON)))
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	r.redact(fields)
	return json.Marshal(fields)
}
