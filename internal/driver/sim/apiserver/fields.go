package apiserver

import (
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// fieldIndexes has, for the Go type of each kind, the index of each field that an assignment can name.
var fieldIndexes = indexFields()

func indexFields() map[reflect.Type]map[effect.FieldPath][]int {
	byType := map[reflect.Type]map[effect.FieldPath][]int{}
	for _, kind := range cluster.AllKinds() {
		goType := reflect.TypeOf(kind.New()).Elem()
		indexes := map[effect.FieldPath][]int{}
		for outer := range goType.Fields() {
			name := effect.JSONName(outer)
			indexes[effect.FieldPath{Section: effect.AtTopLevel, Name: name}] = outer.Index
			if outer.Type.Kind() != reflect.Struct || name == "" {
				continue
			}
			for inner := range outer.Type.Fields() {
				path := effect.FieldPath{Section: effect.Section(name), Name: effect.JSONName(inner)}
				indexes[path] = []int{outer.Index[0], inner.Index[0]}
			}
		}
		byType[goType] = indexes
	}
	return byType
}

func findField(object cluster.APIObject, path effect.FieldPath) (field reflect.Value, found bool) {
	whole := reflect.ValueOf(object).Elem()
	index, found := fieldIndexes[whole.Type()][path]
	return whole.FieldByIndex(index), found
}

func assign(object cluster.APIObject, field effect.Assignment) error {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		return assignUnstructured(custom, field)
	}
	target, found := findField(object, field.Path)
	if !found {
		return fmt.Errorf("%s has no field %s.%s", cluster.KindOf(object), field.Path.Section, field.Path.Name)
	}
	target.Set(reflect.ValueOf(field.Value))
	truncateTimes(target)
	return nil
}

// storedTime returns a time as the API server stores it, in whole seconds.
func storedTime(t metav1.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// truncateTimes cuts every time within a value to the precision that it would have after encoding. It copies
// what pointers and slices refer to first, because that memory belongs to the writer.
func truncateTimes(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return
		}
		copied := reflect.New(value.Type().Elem())
		copied.Elem().Set(value.Elem())
		truncateTimes(copied.Elem())
		value.Set(copied)
	case reflect.Slice:
		if value.Len() == 0 {
			return
		}
		copied := reflect.MakeSlice(value.Type(), value.Len(), value.Len())
		reflect.Copy(copied, value)
		for i := range copied.Len() {
			truncateTimes(copied.Index(i))
		}
		value.Set(copied)
	case reflect.Struct:
		truncateTimesInStruct(value)
	default:
	}
}

func truncateTimesInStruct(value reflect.Value) {
	switch t := value.Addr().Interface().(type) {
	case *metav1.Time:
		*t = storedTime(*t)
	case *metav1.MicroTime:
		t.Time = t.Truncate(time.Microsecond)
	default:
		for i := range value.NumField() {
			if field := value.Field(i); field.CanSet() {
				truncateTimes(field)
			}
		}
	}
}
