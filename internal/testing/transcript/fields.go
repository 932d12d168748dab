package transcript

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// field formats the value at a path for "get". The paths conditions, messages, owners and taints summarise a list.
func field(object cluster.APIObject, path string) string {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	switch path {
	case "conditions":
		return formatList(fields, "status", "conditions", func(condition map[string]any) string {
			return fmt.Sprintf("%v=%v/%v", condition["type"], condition["status"], condition["reason"])
		})
	case "messages":
		return formatList(fields, "status", "conditions", func(condition map[string]any) string {
			message, _ := condition["message"].(string)
			return message
		})
	case "owners":
		return formatList(fields, "metadata", "ownerReferences", func(owner map[string]any) string {
			return fmt.Sprintf("%v/%v", owner["kind"], owner["name"])
		})
	case "taints":
		return formatList(fields, "spec", "taints", func(taint map[string]any) string {
			return fmt.Sprintf("%v:%v", taint["key"], taint["effect"])
		})
	}

	// The path "status" leaves out the conditions, which are long and contain times.
	unstructured.RemoveNestedField(fields, "status", "conditions")
	value, _, _ := unstructured.NestedFieldNoCopy(fields, expandPath(cluster.KindOf(object), path)...)
	if entries, isMap := value.(map[string]any); isMap {
		var parts []string
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			parts = append(parts, key+"="+formatValue(entries[key]))
		}
		return strings.Join(parts, " ")
	}
	lastElement := path[strings.LastIndexByte(path, '.')+1:]
	return lastElement + "=" + formatValue(value)
}

// formatList formats each entry of the list at section.name, and joins them in sorted order.
func formatList(fields map[string]any, section, name string, format func(entry map[string]any) string) string {
	list, _, _ := unstructured.NestedSlice(fields, section, name)
	var parts []string
	for _, entry := range list {
		part := format(entry.(map[string]any))
		// A condition may have no reason.
		parts = append(parts, strings.ReplaceAll(part, "/<nil>", ""))
	}
	slices.Sort(parts)
	return cmp.Or(strings.TrimSpace(strings.Join(parts, " ")), "none")
}

// formatValue returns JSON without its quotes, which is easier to read.
func formatValue(value any) string {
	data, _ := json.Marshal(value)
	return strings.NewReplacer(`\"`, "", `"`, "").Replace(string(data))
}
