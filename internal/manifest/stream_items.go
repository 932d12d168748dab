package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// part is an object that a streaming reader has found. The items of a list come first, and then the list without them.
type part struct {
	// data is the object as JSON.
	data []byte
	// line is where the object starts in the file.
	line int
	// isItem is true for an item of a list, and false for a document or an element of a plain array.
	isItem bool
	// list is the type of the enclosing list, if the reader has seen it already.
	list metav1.TypeMeta
}

// maxWaitingBytes limits the items that wait for the kind of their list.
const maxWaitingBytes = 512 << 20

var errTooManyWaiting = fmt.Errorf(
	"over %d MiB of items have no kind, which is the limit; write the list as JSON, with its kind before its items",
	maxWaitingBytes>>20)

// kindResolver finds the kind of each object, and passes both on to be decoded. The items of a typed list, such as a
// NodeList from the API server, name no kind of their own.
type kindResolver struct {
	decoding *decodeQueue
	// waiting holds items without a kind until their list ends, because a writer that sorts keys puts kind last.
	waiting      []part
	waitingBytes int
}

func (r *kindResolver) add(p part) error {
	own, err := typeOf(p.data)
	if err != nil {
		return atLine(p.line, err)
	}
	if p.isItem && own.Kind == "" {
		return r.addItemWithoutKind(p)
	}
	if !p.isItem {
		if err := r.endList(own); err != nil {
			return err
		}
	}
	return r.pass(p, own)
}

func (r *kindResolver) addItemWithoutKind(p part) error {
	if p.list.Kind != "" && p.list.APIVersion != "" {
		return r.pass(p, itemType(p.list))
	}
	p.data = bytes.Clone(compact(p.data))
	r.waiting = append(r.waiting, p)
	// The list of parts takes memory too, however small the items are.
	const bytesPerPart = 128
	r.waitingBytes += len(p.data) + bytesPerPart
	if r.waitingBytes > maxWaitingBytes {
		return atLine(p.line, errTooManyWaiting)
	}
	return nil
}

// endList passes on the items that have waited for their list.
func (r *kindResolver) endList(list metav1.TypeMeta) error {
	if len(r.waiting) > 0 && !strings.HasSuffix(list.Kind, "List") {
		return errListWithoutKind
	}
	for _, p := range r.waiting {
		if err := r.pass(p, itemType(list)); err != nil {
			return err
		}
	}
	r.waiting = nil
	r.waitingBytes = 0
	return nil
}

var errListWithoutKind = errors.New("a list has no apiVersion or no kind; the file may have been cut short")

func (r *kindResolver) pass(p part, typeMeta metav1.TypeMeta) error {
	if typeMeta.Kind == "" || typeMeta.APIVersion == "" {
		return atLine(p.line, missingKindError(p))
	}
	return r.decoding.add(typeMeta.GroupVersionKind(), p)
}

func missingKindError(p part) error {
	var object struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(p.data, &object) // The name stays empty if it cannot be read.
	if name := object.Metadata.Name; name != "" {
		return fmt.Errorf("%q has no apiVersion or no kind, and is not in a list such as NodeList that would give them", name)
	}
	// kubectl writes a List's kind after its items, so a truncated YAML file has a List without a kind.
	return errors.New("an object has no apiVersion or no kind; the file may have been cut short")
}

// itemType returns the type that a list gives to its items. Its Kind is empty unless the list is a typed one.
func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	kind, isList := strings.CutSuffix(list.Kind, "List")
	if !isList {
		return metav1.TypeMeta{}
	}
	return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: kind}
}

// leadingTypeMeta matches an object that starts with its apiVersion and kind, as most do. Such an object need
// not be parsed an extra time to find its kind.
var leadingTypeMeta = regexp.MustCompile(`^\{\s*"apiVersion":\s*"([^"\\]*)",\s*"kind":\s*"([^"\\]*)"`)

func typeOf(data []byte) (metav1.TypeMeta, error) {
	if start := leadingTypeMeta.FindSubmatch(data); start != nil {
		return metav1.TypeMeta{APIVersion: string(start[1]), Kind: string(start[2])}, nil
	}
	var typeMeta metav1.TypeMeta
	if err := json.Unmarshal(data, &typeMeta); err != nil {
		return typeMeta, errNotAnObject
	}
	return typeMeta, nil
}
