package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

var permanentNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

// resolveDeletions finds the objects that the scenario names for deletion. A namespace takes its objects with it.
func (c *change) resolveDeletions(b *Baseline) error {
	for _, value := range c.scenario.Delete {
		named, err := parseReference("--delete", value, b.namespace)
		if err != nil {
			return err
		}
		if !slices.Contains(DeletableKinds(), named.kind) {
			return fmt.Errorf("--delete: a plan does not read the kind %q; it reads %s", named.spelling, deletableKindNames())
		}
		if named.kind == cluster.KindNamespace && slices.Contains(permanentNamespaces, named.name) {
			return fmt.Errorf("--delete: the API server refuses to delete the namespace %s", named.name)
		}
		found := c.markDeleted(b, named.ref())
		if !found {
			return named.notFound(b, "--delete")
		}
	}
	return nil
}

// checkDeletedNodes fails if a node is to be deleted, and also drained, upgraded or lost.
func (c *change) checkDeletedNodes() error {
	for _, name := range slices.Concat(c.drained, c.upgraded, c.drifted, slices.Sorted(maps.Keys(c.lost))) {
		if c.deleted[cluster.NodeRef(name)] {
			return fmt.Errorf("the node %s is deleted at the start, so it cannot be drained, upgraded or lost too", name)
		}
	}
	return nil
}

// DeletableKinds returns the kinds that Scenario.Delete can name.
func DeletableKinds() []cluster.Kind {
	return slices.DeleteFunc(cluster.AllKinds(), func(kind cluster.Kind) bool {
		return snapshot.SaysWhatMusterRuns(kind) || kind == cluster.KindEndpointSlice
	})
}

func deletableKindNames() string {
	var names []string
	for _, kind := range DeletableKinds() {
		names = append(names, kind.Short())
	}
	return strings.Join(names, ", ")
}

// markDeleted adds an object to the deletions, and reports whether the cluster has it. A file from kubectl may have
// the objects of a namespace without the namespace itself.
func (c *change) markDeleted(b *Baseline, ref cluster.Ref) (found bool) {
	if b.start.Get(ref) != nil {
		c.deleted[ref] = true
		found = true
	}
	if ref.Kind == cluster.KindNamespace {
		for _, object := range b.objects {
			if object.GetNamespace() == ref.Name {
				c.deleted[cluster.RefOf(object)] = true
				found = true
			}
		}
	}
	if name := ref.RelativeTo(b.namespace); found && !slices.Contains(c.deletedNames, name) {
		c.deletedNames = append(c.deletedNames, name)
	}
	return found
}

// deleteObjects deletes objects as kubectl and Helm do, in the background.
func (s *simulation) deleteObjects(refs map[cluster.Ref]bool) error {
	sorted := slices.SortedFunc(maps.Keys(refs), cluster.Ref.Compare)
	for _, ref := range sorted {
		if stats := s.workloads.find(ref); stats != nil && s.get(ref) != nil {
			stats.deleted = true
			// The report then has the workload even if it has no pods.
			stats.lastChange = s.sim.Now()
		}
	}
	for _, ref := range sorted {
		if err := s.deleteObject(ref); err != nil {
			return fmt.Errorf("deleting %s: %w", ref, err)
		}
	}
	return nil
}

// deleteObject does nothing if the object has gone with its owner already.
func (s *simulation) deleteObject(ref cluster.Ref) error {
	object := s.get(ref)
	if object == nil {
		return nil
	}
	// Finalizers take no time in a plan. The exception is the one that keeps a claim while a pod uses it.
	isRemoved := func(finalizer string) bool { return finalizer != "kubernetes.io/pvc-protection" }
	if slices.ContainsFunc(object.GetFinalizers(), isRemoved) {
		object = object.DeepCopyObject().(cluster.APIObject)
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), isRemoved))
		if err := s.sim.API.Put(object); err != nil {
			return err
		}
		if s.get(ref) == nil {
			return nil // It was terminating already.
		}
	}
	_, err := s.sim.API.Do(new(effect.Delete(object)))
	return err
}
