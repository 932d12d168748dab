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

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Write writes a snapshot that was just taken as a List in JSON, an item to a line, with its values redacted.
func (s *Snapshot) Write(file io.Writer) error {
	r, h := &redactor{rand.Text()}, header{Version: formatVersion, Taken: s.Taken}
	for _, kind := range cluster.AllKinds() {
		if h.Salt = r.salt; s.Has[kind] {
			h.Resources = append(h.Resources, kind.Resource())
		}
	}
	head, err := json.Marshal(h)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	_, _ = fmt.Fprintf(out, `{"apiVersion":"v1","kind":"List","metadata":{},%q:%s,"items":[`, headerKey, head)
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
	return out.Flush() // it remembers the first error
}

func (s *Snapshot) encode(object cluster.APIObject, r *redactor) ([]byte, error) {
	applied := s.LastApplied(cluster.RefOf(object))
	object = cluster.WithKind(object)
	switch o := object.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range o.Webhooks {
			o.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{}
		}
		applied = nil
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range o.Webhooks {
			o.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{}
		}
		applied = nil
	}
	if applied != nil {
		r.redact(applied)
		text, err := json.Marshal(applied)
		if err != nil {
			return nil, err
		}
		object.SetAnnotations(workload.WithLabel(object.GetAnnotations(), appliedAnnotation, string(text)))
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	r.redact(fields)
	return json.Marshal(fields)
}
