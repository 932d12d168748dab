package cluster

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Output and snapshots are sorted by kind, so these keep their places.
func TestTheReleasedKindsKeepTheirOrder(t *testing.T) {
	want := strings.Fields(`pod node lease ns svc deploy rs rc sts ds controllerrevision pvc pv sc csinode csidriver
		csistoragecapacity volumeattachment pdb pc quota limits hpa mutatingwebhookconfiguration validatingwebhookconfiguration`)
	var released []string
	for _, kind := range AllKinds() {
		if kind != kindWidget && kind != kindGadget {
			released = append(released, kind.Short())
		}
	}
	for i, short := range want {
		if released[i] != short {
			t.Errorf("kind %d is %s, want %s", i, released[i], short)
		}
	}
}

var (
	exampleVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}
	kindWidget     = RegisterCustomResource(exampleVersion.WithKind("Widget"), "widgets", "widget", Namespaced)
	kindGadget     = RegisterCustomResource(exampleVersion.WithKind("Gadget"), "gadgets", "gadget", ClusterScoped)
)

func TestAViewStoresEveryKindApart(t *testing.T) {
	view := NewView()
	var compactor Compactor
	for _, kind := range AllKinds() {
		object := kind.New()
		object.SetName(kind.Short())
		view.Add(compactor.Compact(object))
	}
	for _, kind := range AllKinds() {
		all := view.All(kind)
		if len(all) != 1 || RefOf(all[0]) != (Ref{Kind: kind, Name: kind.Short()}) {
			t.Errorf("the view has %v of the kind %s", all, kind)
		}
	}
	if StoreOf[*Pod](view, KindPod) != &view.Pods {
		t.Error("the store of pods is not the view's named field")
	}
	if StoreOf[*unstructured.Unstructured](view, kindGadget).Get("", "gadget") == nil {
		t.Error("the store of a custom resource lacks its object")
	}
}
