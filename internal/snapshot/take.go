package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/live"
	"github.com/muster-k8s/muster/internal/roster"
)

// Take reads a live cluster. It passes over the kinds that it may not list, unless no plan could do without them.
func Take(ctx context.Context, client *live.Client, progress func(objects int) error) (*Snapshot, error) {
	s := newSnapshot()
	s.Taken = time.Now()
	// Pods come last, so that none of a workload's is missing for having been created meanwhile.
	for _, kind := range append(cluster.AllKinds()[1:], cluster.KindPod) {
		var scope live.Scope
		if kind == cluster.KindLease {
			scope = live.Scope{Namespace: roster.LeaseRef.Namespace, Fields: "metadata.name=" + roster.LeaseRef.Name}
		}
		err := client.Each(ctx, kind, scope, func(object cluster.APIObject) error { return cmp.Or(s.add(object), progress(s.count)) })
		optional := kind != cluster.KindNode && kind != cluster.KindPod
		if s.Has[kind] = err == nil; err != nil && (!optional || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)) {
			return nil, fmt.Errorf("listing %s: %w", kind.Resource(), err)
		}
	}
	s, err := s.finish()
	if err != nil {
		return nil, fmt.Errorf("the cluster cannot be planned on: %w", err)
	}
	return s, nil
}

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
