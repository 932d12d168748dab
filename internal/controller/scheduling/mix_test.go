package scheduling

import "testing"

// A signature is a mix of mixes of small numbers. A collision would put different nodes in one equivalence class.
func TestMixKeepsNestedValuesApart(t *testing.T) {
	seen := map[uint64][3]uint64{}
	for i := range uint64(16 * 16 * 16) {
		values := [3]uint64{i % 16, i / 16 % 16, i / 256}
		signature := Mix(Mix(Mix(0, values[0]), Mix(0, values[1])), values[2])
		if earlier, taken := seen[signature]; taken {
			t.Fatalf("%v and %v have one signature", earlier, values)
		}
		seen[signature] = values
	}
}
