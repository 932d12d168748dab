package manifest

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"sigs.k8s.io/yaml/kyaml"
)

// validYAMLStreams are files that both the YAML library and the splitter must accept.
var validYAMLStreams = []string{
	"apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata:\n    name: a\n- kind: Pod\nkind: List\nmetadata: {}\n",
	"kind: List\r\nitems:\r\n  # a comment\r\n  - a: 1\r\n\r\n  -\r\n    b: [1,\r\n      2]\r\n",
	"items:\n- a: |+\n    - text\n    items:\n\n# a comment\n- b: \"two\n    lines\"\n- c: >-\n    folded\n",
	"---\nitems:\n- a: 1\n--- # the second\nitems:\n- b: 2\n...\n---\nkind: Node\n",
	"items:\n- &a {b: &c 1, d: *c}\n- null\n- - nested\n- items:\n  - inner\n",
	"items: [{a: 1}, {b: 2}]\n---\n- a: 1\n- b: 2\n",
	"items:\n- a: 1\n---\t{b: 2}\n",
	"items:\n- a: 1\n\u00a0b: 2\n",

	// The items key holds something other than a block list.
	"items:",
	"kind: Basket\nitems:\n  apples: 1\n  pears:\n  - 2\n",
	"items:\n  some text\n",
	"{\nitems:\n  [{a: 1}]\n}\n",
	"a: \"one\nitems:\n  two\"\n",

	// The document is a sequence.
	"# a comment\n- a: 1\n\n- items:\n  - b: 2\n--- # another\n  - c: 3\n",

	// The list is in flow style.
	"---\n{\n  kind: \"List\",\n  items: [{\n    a: 1,\n  }, {\n    b: [2, 3],\n  }],\n  c: [4, 5],\n}\n---\n[{d: 6}, {e: 7}]",
	"--- {items: [{a: 1}, {b: 2},\n{c: 3},\n\n{d: 4}], e: 5}\n---\nitems:\n- f: 6\n",
	"{'items' : [ # ], \"\n{a: it's}, {b: 'it''s }, '}, {c: \"\\\"}, \\\\\"}, {d: e#f}, {\"g\":\"},\"}, {h: !!str &i '},'}]}",
	"{other items: [{a: 1}, {b: 2}], c: {items: [{d: 3}, {e: 4}]}}",

	// A directive belongs to the document after it.
	"%YAML 1.1\n---\nitems:\n- a: 1\n",
	"items:\n- a: 1\n...\n%TAG !! tag:example.com,2000:\n# a comment\n---\nitems:\n- !!int 2\n---\nitems:\n- !!int 3\n",

	// A line may end in something other than a line feed.
	"items:\n- a: 1\rkind: List\r",
	"items:\n- a: 1\u0085kind: List\u2028b: 2\u2029",
	"items:\n- a: 1\n# a comment\rkind: List\n",
}

// invalidYAMLStreams are files that both must reject.
var invalidYAMLStreams = []string{
	"items:\n- a: 1\nitems:\n- b: 2\n",
	"items:\n  - a: 1\n- b: 2\n",
	"items:\n- a: \"cut sho",
	"{items: [{a: 1}, {b: 2},",
	"{items: [{a: 1},, {b: 2}]}",
	"{items: [{a: 1}, {b: 2}], items: [{c: 3}, {d: 4}]}",
	"kind: List\nitems:\n  kind: Node\n",
}

// unsplittableYAMLStreams are files that the library accepts and the splitter may reject.
var unsplittableYAMLStreams = []string{
	"items:\n- &a {b: 1}\n- *a\n",
	"items:\n- a: \"one\n- two\"\n",
	"items:\n- a:\n|\n  text\n",
}

// readSplit describes each object that the splitter finds. It splits flow style after every item.
func readSplit(data []byte) (objects []string, err error) {
	splitter := newYAMLSplitter(appendTo(&objects))
	splitter.flowBatchBytes = 0
	err = splitter.read(bufio.NewReader(bytes.NewReader(data)))
	return objects, err
}

// readWhole is like readSplit, but hands the YAML library the whole file at once.
func readWhole(data []byte) (objects []string, err error) {
	whole := yamlChunk{text: data}
	err = whole.flush(appendTo(&objects))
	return objects, err
}

func appendTo(objects *[]string) func(part) error {
	return func(p part) error {
		*objects = append(*objects, fmt.Sprintf("line %d, item %t: %s", p.line, p.isItem, p.data))
		return nil
	}
}

// A seed that does not parse would leave the fuzzer comparing nothing but errors.
func TestSplitterSeedsParseAsLabelled(t *testing.T) {
	for _, seed := range validYAMLStreams {
		if objects, err := readSplit([]byte(seed)); err != nil || len(objects) == 0 {
			t.Errorf("%q gave %d objects and the error %v", seed, len(objects), err)
		}
	}
	for _, seed := range invalidYAMLStreams {
		if objects, err := readSplit([]byte(seed)); err == nil {
			t.Errorf("%q was read as %q", seed, objects)
		}
	}
}

// The splitter must never read a file differently from the YAML library. It may reject a file that the
// library accepts only in the two cases that streamYAML documents.
func FuzzSplitterAgreesWithWholeDocumentParsing(f *testing.F) {
	for _, seed := range slices.Concat(validYAMLStreams, invalidYAMLStreams, unsplittableYAMLStreams) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !utf8.Valid(data) {
			return // Stream converts UTF-16 before the splitter sees it.
		}
		want, wholeErr := readWhole(data)
		got, splitErr := readSplit(data)
		switch {
		case wholeErr != nil && splitErr == nil:
			t.Errorf("%q was read as %q, but is invalid: %v", data, got, wholeErr)
		case wholeErr != nil:
		case splitErr == nil && !slices.Equal(got, want):
			t.Errorf("%q was read as %q, want %q", data, got, want)
		case splitErr != nil && !hasAlias(data) && !hasUnderindentedValue(data):
			t.Errorf("%q is valid, but was rejected: %v", data, splitErr)
		}
	})
}

func hasAlias(data []byte) bool {
	var containsAlias func(*yaml.Node) bool
	containsAlias = func(node *yaml.Node) bool {
		return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, containsAlias)
	}
	for document, err := range yamlDocuments(data, nil) {
		if err == nil && containsAlias(document) {
			return true
		}
	}
	return false
}

// itemBoundary matches a line break before a line that could start an item, or end a list.
var itemBoundary = regexp.MustCompile(`[\n\r\x{85}\x{2028}\x{2029}]+( *-(\s|[\x{85}\x{2028}\x{2029}]|$)|[^ ])`)

// hasUnderindentedValue reports whether a valid file has a quoted string or a flow collection that is still
// open at something that looks like the end of an item, or a block scalar that starts there.
func hasUnderindentedValue(data []byte) bool {
	for offset := range data {
		match := itemBoundary.FindSubmatchIndex(data[offset:])
		if match == nil {
			break
		}
		before, after := data[:offset+match[2]], data[offset+match[2]:]
		startsBlockScalar := after[0] == '|' || after[0] == '>'
		if startsBlockScalar || !bytes.HasPrefix(after, []byte("---")) && !isYAML(before) {
			return true
		}
	}
	return false
}

func TestKYAMLIsSplitAfterEveryItemWhateverItsTextHolds(t *testing.T) {
	pieces := []string{"}", "]", "{", "[", ",", "'", `"`, `\`, " ", "#", "\n", ": ", "---", "%", "items", "a"}
	random := rand.New(rand.NewPCG(1, 1))
	text := func() (text string) {
		for range random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 200 {
		items := make([]map[string][]string, 1+random.IntN(5))
		for i := range items {
			items[i] = map[string][]string{text(): {text(), text()}, text(): {}}
		}
		data, err := new(kyaml.Encoder).Marshal(map[string]any{"a": text(), "items": items, "kind": "List"})
		if err != nil {
			t.Fatal(err)
		}
		want, _ := readWhole(data)
		if got, err := readSplit(data); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s was read as %q, %v; want %q", data, got, err, want)
		}
		// Without its end, the file gives only the items that were split off.
		if got, _ := readSplit(data[:bytes.LastIndex(data, []byte("kind"))]); len(got) != len(items)-1 {
			t.Fatalf("%d items were split off %s", len(got), data)
		}
	}
}
