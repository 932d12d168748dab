package live

import (
	"bytes"
	"reflect"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/fill"
)

// watched returns an object as a watch with those codecs decodes it.
func watched[T cluster.APIObject](t *testing.T, codecs runtime.NegotiatedSerializer, object T) T {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	raw, err := runtime.Encode(codecs.EncoderForVersion(info.Serializer, cluster.KindOf(object).GroupVersion()), object)
	must(err)
	var frame bytes.Buffer
	must(info.StreamSerializer.Encode(&metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: raw}}, &frame))
	var event metav1.WatchEvent
	_, _, err = info.StreamSerializer.Decode(frame.Bytes(), nil, &event)
	must(err)
	if event.Type != "MODIFIED" {
		t.Errorf("the event has the type %q", event.Type)
	}
	decoded, err := runtime.Decode(info.Serializer, event.Object.Raw)
	must(err)
	return decoded.(T)
}

func TestAWatchSkipsOnlyWhatTheViewDoesNotKeep(t *testing.T) {
	plain := scheme.Codecs.WithoutConversion()
	for seed := range int64(10) {
		wholePods := seed%2 == 0
		skipping := newSkippingCodecs(plain, unreadFields(wholePods))
		pod := fill.Every[corev1.Pod](seed)
		whole, skipped := watched(t, plain, pod), watched(t, skipping, pod)
		if len(skipped.ManagedFields) > 0 || (len(skipped.Spec.Containers[0].Env) > 0) != wholePods {
			t.Errorf("seed %d: the wrong fields of a pod were skipped", seed)
		}
		compactor := cluster.Compactor{WholePods: wholePods}
		if got, want := compactor.Pod(skipped), compactor.Pod(whole); got.Shape != want.Shape || !reflect.DeepEqual(got, want) {
			t.Errorf("seed %d: the view would have another pod", seed)
		}

		for _, object := range []cluster.APIObject{fill.Every[corev1.Node](seed), fill.Every[coordinationv1.Lease](seed)} {
			want := watched(t, plain, object)
			want.SetManagedFields(nil)
			if got := watched(t, skipping, object); !equality.Semantic.DeepEqual(got, want) {
				t.Errorf("seed %d: got %v, want %v", seed, got, want)
			}
		}
	}
}
