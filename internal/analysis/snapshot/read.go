package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// formatVersion is that of the files that Write makes.
const formatVersion = 1

// header is what a file of Write's has beside its items.
type header struct {
	Version int       `json:"version"`
	Taken   time.Time `json:"taken"`
	Salt    string    `json:"salt"`
	// Resources are those that were listed, even if there were none of them.
	Resources []string `json:"resources"`
}

const headerKey = "snapshot.muster.dev"

// Read reads a file of Write's, or one from "kubectl get -o json" or "-o yaml". It tells progress how many objects it has so far.
func Read(name string, source io.Reader, progress func(objects int) error) (*Snapshot, error) {
	s := newSnapshot()
	if err := manifest.Stream(name, source, func(data []byte) error { return cmp.Or(s.decode(data), progress(s.count)) }); err != nil {
		return nil, err
	}
	s, err := s.finish()
	if err != nil {
		return nil, &manifest.Error{File: name, Err: err}
	}
	return s, nil
}

// leadingTypeMeta spares parsing most objects twice.
var leadingTypeMeta = regexp.MustCompile(`^\{\s*"apiVersion":\s*"([^"]*)",\s*"kind":\s*"([^"]*)"`)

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
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return fmt.Errorf("this is not a Kubernetes object: %w", err)
	case head.Header != nil && head.Header.Version > formatVersion:
		return fmt.Errorf("the snapshot has format %d, and this release of Muster reads up to %d", head.Header.Version, formatVersion)
	case head.Header != nil:
		return s.decodeHeader(data)
	case head.Kind == "" || head.APIVersion == "":
		// kubectl writes a list's kind after its items.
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
	s.Taken, s.redactor = list.Header.Taken, &redactor{list.Header.Salt}
	for _, resource := range list.Header.Resources {
		if kind, known := cluster.ParseKind(resource); known {
			s.Has[kind] = true
		}
	}
	return nil
}
