package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// formatVersion is the version of the file format that Write produces.
const formatVersion = 1

// header describes a snapshot file. Write stores it in the List, under headerKey. Files from kubectl have none.
type header struct {
	Version int       `json:"version"`
	Taken   time.Time `json:"taken"`
	// Salt is the key of the digests that replace redacted values.
	Salt string `json:"salt"`
	// Resources names each resource that was listed, including those that had no objects.
	Resources []string `json:"resources"`
	// Unread says why each of the other resources could not be listed. A file may leave it out.
	Unread map[string]unread.Reason `json:"unread,omitempty"`
}

const headerKey = "snapshot.muster.dev"

// Read reads a file that was written by Write, or by "kubectl get" with -o json or -o yaml. The name is only
// used in errors. After each object, Read calls progress with the number kept so far, and stops if that fails.
func Read(name string, source io.Reader, progress func(objects int) error) (*Snapshot, error) {
	s := newSnapshot()
	err := manifest.Stream(name, source, func(data []byte) error {
		if err := s.decode(data); err != nil {
			return err
		}
		return progress(s.count)
	})
	if err != nil {
		return nil, err
	}
	s, err = s.finish()
	if err != nil {
		return nil, &manifest.Error{File: name, Err: err}
	}
	return s, nil
}

// leadingTypeMeta matches an object that starts with its apiVersion and kind, as most do. Such an object need
// not be parsed an extra time to find its kind.
var leadingTypeMeta = regexp.MustCompile(`^\{\s*"apiVersion":\s*"([^"]*)",\s*"kind":\s*"([^"]*)"`)

// decode handles one object from manifest.Stream. Objects of kinds that Muster does not know are ignored.
func (s *Snapshot) decode(data []byte) error {
	if start := leadingTypeMeta.FindSubmatch(data); start != nil {
		if kind, known := cluster.KindNamed(schema.FromAPIVersionAndKind(string(start[1]), string(start[2]))); known {
			return s.decodeAs(kind, data)
		}
	}
	var head struct {
		metav1.TypeMeta
		Header *struct{ Version int } `json:"snapshot.muster.dev"`
	}
	err := json.Unmarshal(data, &head)
	switch {
	case err != nil:
		return fmt.Errorf("this is not a Kubernetes object: %w", err)
	case head.Header != nil && head.Header.Version > formatVersion:
		return fmt.Errorf("the snapshot has format %d, and this release of Muster reads up to %d",
			head.Header.Version, formatVersion)
	case head.Header != nil:
		return s.decodeHeader(data)
	case head.Kind == "" || head.APIVersion == "":
		// kubectl writes a List's kind after its items, so a truncated YAML file has a List without a kind.
		return errors.New("an object has no apiVersion or no kind; the file may have been cut short")
	case isTruncatedListKind(head.Kind):
		return errors.New("the file has been cut short")
	}
	if kind, known := cluster.KindNamed(schema.FromAPIVersionAndKind(head.APIVersion, head.Kind)); known {
		return s.decodeAs(kind, data)
	}
	return nil
}

// isTruncatedListKind reports whether a kind is an incomplete "List". kubectl writes a list's kind after its
// items, and YAML has no closing bracket, so a file that ends in the middle of that word still parses.
func isTruncatedListKind(kind string) bool {
	const whole = "List"
	return kind != "" && kind != whole && strings.HasPrefix(whole, kind)
}

func (s *Snapshot) decodeAs(kind cluster.Kind, data []byte) error {
	object := kind.New()
	if err := json.Unmarshal(data, object); err != nil {
		return fmt.Errorf("%s %s: %w", kind, object.GetName(), err)
	}
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return s.add(object)
}

func (s *Snapshot) decodeHeader(data []byte) error {
	var list struct {
		Header header `json:"snapshot.muster.dev"`
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return fmt.Errorf("%s: %w", headerKey, err)
	}
	s.Taken = list.Header.Taken
	s.redactor = &redactor{salt: list.Header.Salt}
	for _, kind := range cluster.AllKinds() {
		if slices.Contains(list.Header.Resources, kind.Resource()) {
			s.Has[kind] = true
			continue
		}
		reason := cmp.Or(list.Header.Unread[kind.Resource()], unread.NotInSnapshot)
		s.Unread[kind] = new(unread.FromSnapshot(kind, reason))
	}
	return nil
}
