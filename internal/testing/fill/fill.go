// Package fill makes API objects with random values, for tests that must cover the fields which Kubernetes adds later.
package fill

import (
	"iter"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
)

// Every returns a value in which nearly every field is set, and every list and map has one or two entries.
func Every[T any](seed int64) *T {
	value := new(T)
	randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Funcs(
		func(quantity *resource.Quantity, c randfill.Continue) {
			*quantity = *resource.NewQuantity(c.Int63n(1<<20), resource.DecimalSI)
		},
		func(time **metav1.Time, c randfill.Continue) { *time = new(metav1.Unix(c.Int63n(1<<31), 0)) },
	).Fill(value)
	return value
}

// WithOneFieldOf yields, for each field of a struct in which two values differ, its name and a shallow copy of the first value
// that has that field from the second.
func WithOneFieldOf[T any](base, other *T) iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		for field, value := range reflect.ValueOf(other).Elem().Fields() {
			mixed := new(*base)
			reflect.ValueOf(mixed).Elem().FieldByIndex(field.Index).Set(value)
			if !reflect.DeepEqual(mixed, base) && !yield(field.Name, mixed) {
				return
			}
		}
	}
}
