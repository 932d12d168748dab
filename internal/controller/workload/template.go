package workload

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/dump"
)

// TemplateHash returns the hash that names a new revision, as in pod-template-hash. The result is the same as stock
// 1.37's. Never use it to find an existing revision, because it changes whenever the pod type gains a field.
func TemplateHash(template *corev1.PodTemplateSpec, collisionCount *int32) string {
	input := []byte(dump.ForHash(*template))
	if collisionCount != nil {
		input = binary.LittleEndian.AppendUint64(input, uint64(uint32(*collisionCount)))
	}
	hash := fnv.New32a()
	_, _ = hash.Write(input)
	return EncodeHash(hash.Sum32())
}

// SameTemplate reports whether two templates are semantically equal. Equal templates nearly always have the same
// protobuf encoding, and different ones usually differ in an image. Both checks are far faster than a deep comparison.
func SameTemplate(a, b *corev1.PodTemplateSpec) bool {
	if a.Size() == b.Size() {
		left, _ := a.Marshal() // The generated Marshal cannot fail.
		right, _ := b.Marshal()
		if bytes.Equal(left, right) {
			return true
		}
	}
	sameImage := func(x, y corev1.Container) bool { return x.Image == y.Image }
	return slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, sameImage) && equality.Semantic.DeepEqual(a, b)
}

// EncodeHash formats a hash without vowels, so that it spells no words.
func EncodeHash(sum uint32) string {
	return rand.SafeEncodeString(strconv.FormatUint(uint64(sum), 10))
}

// WithLabel returns a copy of the labels in which key is set to value. The original may be nil.
func WithLabel(original map[string]string, key, value string) map[string]string {
	extended := make(map[string]string, len(original)+1)
	maps.Copy(extended, original)
	extended[key] = value
	return extended
}

// Rounding is the direction in which a percentage of pods is rounded.
type Rounding bool

// The two directions.
const (
	RoundUp   Rounding = true
	RoundDown Rounding = false
)

// ResolveIntOrPercent resolves a number or a percentage of total, such as maxSurge or maxUnavailable. It returns zero for a
// missing or invalid value, which the API server does not admit.
func ResolveIntOrPercent(value *intstr.IntOrString, total int, rounding Rounding) int {
	amount, err := intstr.GetScaledValueFromIntOrPercent(value, total, bool(rounding))
	if err != nil {
		return 0
	}
	return amount
}
