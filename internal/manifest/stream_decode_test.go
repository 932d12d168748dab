package manifest

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestObjectsAreUsedInTheirOrderUpToTheFirstError(t *testing.T) {
	const objects, firstBad = 4000, 3000
	var items []string
	for i := range objects {
		items = append(items, fmt.Sprintf(`{"kind":"Pod","apiVersion":"v1","number":%d,"padding":"%01000d"}`, i, 0))
	}
	file := `{"apiVersion":"v1","kind":"List","items":[` + "\n" + strings.Join(items, ",\n") + "]}"
	used := 0
	err := Stream("pods.json", strings.NewReader(file), func(_ schema.GroupVersionKind, data []byte) func() error {
		return func() error {
			if string(data) != items[used] {
				t.Fatalf("object %d is %.50s", used, data)
			}
			used++
			if used > firstBad {
				return fmt.Errorf("object %d is bad", used-1)
			}
			return nil
		}
	})
	if used != firstBad+1 || err == nil || !strings.Contains(err.Error(), "3002: object 3000 is bad") {
		t.Errorf("%d objects were used, with the error %v", used, err)
	}
}
