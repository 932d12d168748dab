package live

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func TestAWatchResumesOnlyOnTheSameConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL, Transport: server.Client().Transport})
	if err != nil {
		t.Fatal(err)
	}
	source := relistAfterBreak(client.listWatch(cluster.KindNode))
	open := func(isList bool) error {
		options := metav1.ListOptions{ResourceVersion: "7", TimeoutSeconds: new(int64(300)), SendInitialEvents: &isList}
		stream, err := source.WatchFuncWithContext(t.Context(), options)
		if err == nil {
			stream.Stop()
		}
		return err
	}

	for _, afterBreak := range []bool{false, true} {
		if err := open(true); err != nil {
			t.Fatalf("a list, after a break: %t: %v", afterBreak, err)
		}
		if err := open(false); err != nil {
			t.Fatalf("a watch on the list's connection: %v", err)
		}
		server.CloseClientConnections()
		if err := open(false); !apierrors.IsResourceExpired(err) {
			t.Fatalf("a watch on a new connection: got %v, want it to have expired", err)
		}
	}
}

// history is a store whose every write takes the next revision, as etcd's does.
type history struct {
	revision int
	nodes    map[string]cluster.Object
}

// after returns the history after some random writes.
func (h history) after(writes int, random *rand.Rand) history {
	h.nodes = maps.Clone(h.nodes)
	for range writes {
		h.revision++
		name := strconv.Itoa(random.IntN(8))
		h.nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(h.revision)}}
		if random.IntN(4) == 0 {
			delete(h.nodes, name)
		}
	}
	return h
}

func (h history) contradicts(watched history) bool {
	view := cluster.NewView()
	for _, node := range watched.nodes {
		view.Add(node)
	}
	listed := slices.Collect(maps.Values(h.nodes))
	return contradictsView(view, cluster.KindNode, strconv.Itoa(watched.revision), listed, strconv.Itoa(h.revision))
}

func TestAListContradictsTheViewOnlyAfterARestore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		backup := history{nodes: map[string]cluster.Object{}}.after(1+random.IntN(20), random)
		watched := backup.after(1+random.IntN(20), random)
		if watched.after(random.IntN(20), random).contradicts(watched) {
			t.Fatalf("a later list was taken for a restore of %v", watched)
		}
		if !backup.contradicts(watched) {
			t.Fatalf("the restore of %v was missed", backup)
		}
		// Writes to other kinds take the revision past the one that the watch had reached.
		backup.revision = watched.revision + random.IntN(5)
		hasUndoneWrite := false
		for name, node := range backup.nodes {
			hasUndoneWrite = hasUndoneWrite || watched.nodes[name] != node
		}
		if got := backup.contradicts(watched); got != hasUndoneWrite {
			t.Fatalf("%v, restored over %v: got %t", backup, watched, got)
		}
	}
}
