package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file turns --scale, --restart and --hpa-max into edits. They get no dry run, since they change no field that
// admission usually judges.

// ScalableKinds returns the kinds that Scenario.Scale can name.
func ScalableKinds() []cluster.Kind {
	return []cluster.Kind{cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindReplicaSet, cluster.KindReplicationController}
}

// RestartableKinds returns the kinds that Scenario.Restart can name.
func RestartableKinds() []cluster.Kind {
	return []cluster.Kind{cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet}
}

// FlagValue returns the value with which a flag names an object in any namespace.
func FlagValue(ref cluster.Ref) string { return ref.Namespace + "/" + ref.String() }

func (c *change) resolveWorkloadFlags(b *Baseline) error {
	if c.scenario.HPAMax {
		c.scaleToHPAMaximums(b)
	}
	for _, value := range c.scenario.Scale {
		if err := c.resolveScale(b, value); err != nil {
			return err
		}
	}
	for _, value := range c.scenario.Restart {
		if err := c.resolveRestart(b, value); err != nil {
			return err
		}
	}
	pods := len(b.start.Of(cluster.KindPod))
	for _, e := range c.edits {
		pods += int(ptr.Deref(cluster.Replicas(e.APIObject), 0)) - int(ptr.Deref(cluster.Replicas(e.live), 0))
	}
	if pods > snapshot.MaxPods {
		return snapshot.ErrTooManyPods
	}
	return nil
}

func (c *change) resolveScale(b *Baseline, value string) error {
	const flag = "--scale"
	name, count, _ := strings.Cut(value, "=")
	replicas, err := strconv.ParseInt(strings.TrimSpace(count), 10, 32)
	if err != nil || replicas < 0 {
		return fmt.Errorf("%s: %q is not KIND/NAME=N, where N is a number of replicas", flag, value)
	}
	object, err := c.findWorkload(b, flag, name, ScalableKinds())
	if err != nil {
		return err
	}
	c.setEdit(b, withReplicas(object, int32(replicas)))
	phrase := fmt.Sprintf("scale %s to %d", cluster.RefOf(object).RelativeTo(b.namespace), replicas)
	c.workloadChanges = append(c.workloadChanges, phrase)
	return nil
}

func (c *change) resolveRestart(b *Baseline, value string) error {
	const flag = "--restart"
	object, err := c.findWorkload(b, flag, value, RestartableKinds())
	if err != nil {
		return err
	}
	name := cluster.RefOf(object).RelativeTo(b.namespace)
	if err := CheckRestartable(object); err != nil {
		return fmt.Errorf("%s: %s: %w", flag, name, err)
	}
	restarted := object.DeepCopyObject().(cluster.APIObject)
	// The nanoseconds keep the value apart from one that kubectl has written.
	at := b.start.Taken.Add(time.Nanosecond).Format(time.RFC3339Nano)
	metav1.SetMetaDataAnnotation(&podTemplateOf(restarted).ObjectMeta, restartedAtAnnotation, at)
	c.setEdit(b, restarted)
	c.workloadChanges = append(c.workloadChanges, "restart "+name)
	return nil
}

// CheckRestartable returns the reason why a workload of one of the RestartableKinds cannot be restarted, or nil.
func CheckRestartable(object cluster.APIObject) error {
	deployment, isDeployment := object.(*appsv1.Deployment)
	switch {
	case object.GetDeletionTimestamp() != nil:
		return errors.New("it is being deleted")
	case isDeployment && deployment.Spec.Paused:
		return errors.New("it is paused, and kubectl restarts no paused Deployment")
	}
	return nil
}

// findWorkload returns the workload that the value of a flag names, as the change has left it so far.
func (c *change) findWorkload(b *Baseline, flag, value string, kinds []cluster.Kind) (cluster.APIObject, error) {
	named, err := parseReference(flag, value, b.namespace)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(kinds, named.kind) {
		var names []string
		for _, kind := range kinds {
			names = append(names, kind.Short())
		}
		return nil, fmt.Errorf("%s: the kind %q is none of %s", flag, named.spelling, strings.Join(names, ", "))
	}
	object := c.versionOf(b, named.ref())
	switch {
	case object == nil && c.deleted[named.ref()]:
		return nil, fmt.Errorf("%s: the change deletes %s", flag, named.ref())
	case object == nil:
		return nil, named.notFound(b, flag)
	case ownerKind(object) == cluster.KindDeployment:
		return nil, fmt.Errorf("%s: %s belongs to deploy/%s; name that instead", flag, named.ref(), cluster.ControllerOf(object).Name)
	}
	return object, nil
}

// indexOfEdit returns the position in edits of the one that writes an object, or -1. It passes over hooks.
func (c *change) indexOfEdit(ref cluster.Ref) int {
	return slices.IndexFunc(c.edits, func(e edit) bool { return e.hook == nil && cluster.RefOf(e.APIObject) == ref })
}

func (c *change) hasManifestFor(ref cluster.Ref) bool {
	return slices.ContainsFunc(c.edits, func(e edit) bool {
		return e.source.Unstructured != nil && cluster.RefOf(e.APIObject) == ref
	})
}

// versionOf returns an object as it will be after the change, or nil if there will be none.
func (c *change) versionOf(b *Baseline, ref cluster.Ref) cluster.APIObject {
	if i := c.indexOfEdit(ref); i >= 0 {
		return c.edits[i].APIObject
	}
	if c.deleted[ref] {
		return nil
	}
	return b.start.Get(ref)
}

// versionsOf returns every object of a kind as it will be after the change, in sorted order.
func (c *change) versionsOf(b *Baseline, kind cluster.Kind) (objects []cluster.APIObject) {
	for _, e := range c.edits {
		if e.hook == nil && cluster.KindOf(e.APIObject) == kind {
			objects = append(objects, e.APIObject)
		}
	}
	for _, object := range b.start.Of(kind) {
		if c.versionOf(b, cluster.RefOf(object)) == object {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, cluster.ByName)
	return objects
}

// setEdit makes the change write an object, in place of any version that it would have written.
func (c *change) setEdit(b *Baseline, object cluster.APIObject) {
	ref := cluster.RefOf(object)
	i := c.indexOfEdit(ref)
	if i < 0 {
		i = len(c.edits)
		c.edits = append(c.edits, edit{live: b.start.Get(ref)})
	}
	e := &c.edits[i]
	e.APIObject = object
	if e.live != nil {
		e.changed = changedFields(e.live, object)
	}
}

// scaleToHPAMaximums leaves a target alone if it is scaled to zero, which turns its autoscaler off.
func (c *change) scaleToHPAMaximums(b *Baseline) {
	scaled := 0
	hpas := c.versionsOf(b, cluster.KindHPA)
	maximums := lowestMaximums(hpas)
	for _, object := range hpas {
		hpa := object.(*autoscalingv2.HorizontalPodAutoscaler)
		ref := targetOf(hpa)
		target := c.versionOf(b, ref)
		switch {
		case ref.Kind == 0:
			const format = "the autoscaling of %s: a plan cannot resize that kind, so its pods stay as they are"
			c.unmodelled = append(c.unmodelled, remarkAbout(ref.RelativeTo(b.namespace), Autoscaler, format))
		case cluster.Replicas(target) != nil && maximums[ref] > 0 && !isOff(hpa, target):
			c.setEdit(b, withReplicas(target, maximums[ref]))
			scaled++
		}
	}
	phrase := fmt.Sprintf("take %s to %s maximum", text.Count(scaled, "HPA"), text.Plural(scaled, "its", "their"))
	c.workloadChanges = append(c.workloadChanges, phrase)
}
