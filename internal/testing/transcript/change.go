package transcript

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// ErrNoMatch is the error of a command whose target is not there.
var ErrNoMatch = errors.New("nothing matches")

// writeToAll makes the writes on the simulation, and on the mirror if there is one.
func (s *Session) writeToAll(writesFor func(Store) ([]effect.Write, error)) error {
	stores := []Store{s.Sim.API}
	if s.live != nil {
		stores = append(stores, s.live)
	}
	for _, store := range stores {
		writes, err := writesFor(store)
		if err != nil {
			return err
		}
		for i := range writes {
			if _, err := store.Do(&writes[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// changeEach makes one write for each object that the target matches.
func (s *Session) changeEach(text string, write func(cluster.APIObject) (effect.Write, error)) error {
	t, err := parseTarget(text)
	if err != nil {
		return err
	}
	return s.writeToAll(func(store Store) (writes []effect.Write, err error) {
		for _, object := range t.find(store) {
			w, err := write(object)
			if err != nil {
				return nil, err
			}
			writes = append(writes, w)
		}
		if len(writes) == 0 {
			return nil, ErrNoMatch
		}
		return writes, nil
	})
}

// addNodes takes a count, and then zones=N or a capacity such as cpu=4.
func (s *Session) addNodes(args []string) error {
	count, err := strconv.Atoi(args[0])
	zones, template := 3, simnode.Template{Capacity: corev1.ResourceList{}}
	for _, option := range args[1:] {
		var optionErr error
		if key, value, _ := strings.Cut(option, "="); key == "zones" {
			zones, optionErr = strconv.Atoi(value)
		} else {
			template.Capacity[corev1.ResourceName(key)], optionErr = resource.ParseQuantity(value)
		}
		err = cmp.Or(err, optionErr)
	}
	var creates []effect.Write
	for range count {
		creates = append(creates, effect.Create(template.Node(simnode.NodeName(s.nodeCount), simnode.ZoneName(s.nodeCount%zones))))
		s.nodeCount++
	}
	return s.writeToAll(func(Store) ([]effect.Write, error) { return creates, err })
}

// apply patches what the target matches, or creates it.
func (s *Session) apply(args []string) error {
	err := s.changeEach(args[0], func(object cluster.APIObject) (effect.Write, error) {
		fields, err := parseOptions(cluster.KindOf(object), args[1:])
		if err != nil {
			return effect.Write{}, err
		}
		changes, err := userPatch(types.StrategicMergePatchType, fields)
		return effect.Patch(object, changes), err
	})
	if !errors.Is(err, ErrNoMatch) {
		return err
	}
	t, _ := parseTarget(args[0])
	object, err := newObject(t, args[1:])
	if err != nil {
		return err
	}
	return s.writeToAll(func(Store) ([]effect.Write, error) { return []effect.Write{effect.Create(object)}, nil })
}

// newObject starts from the least that the kind needs, labelled app=NAME.
func newObject(t target, options []string) (cluster.APIObject, error) {
	app := "{app: " + t.name + "}"
	var basics []string
	switch t.kind {
	case cluster.KindPod:
		basics = []string{"image=v1"}
	case cluster.KindService:
		basics = []string{"spec.selector=" + app, "spec.ports=[{port: 80}]"}
	case cluster.KindReplicationController:
		basics = []string{"image=v1", "podLabels=" + app}
	case cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindDaemonSet:
		basics = []string{"image=v1", "podLabels=" + app, "spec.selector.matchLabels=" + app}
	case cluster.KindClaim:
		basics = []string{"spec.accessModes=[ReadWriteOnce]", "spec.resources.requests.storage=1Gi"}
	case cluster.KindVolume:
		basics = []string{"spec.accessModes=[ReadWriteOnce]", "spec.capacity.storage=1Gi", "spec.csi={driver: disk, volumeHandle: " + t.name + "}"}
	case cluster.KindStorageClass:
		basics = []string{"provisioner=disk", "volumeBindingMode=WaitForFirstConsumer"}
	default:
	}
	object := t.kind.New()
	data := []byte("{}")
	for _, layer := range [][]string{basics, options} {
		fields, err := parseOptions(t.kind, layer)
		if err != nil {
			return nil, err
		}
		patch, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		if data, err = strategicpatch.StrategicMergePatch(data, patch, object); err != nil {
			return nil, err
		}
	}
	err := yaml.UnmarshalStrict(data, object)
	object.SetName(t.name)
	if t.kind.Namespaced() {
		object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	}
	return object, err
}

// setStatus patches a status, as a kubelet or another controller would.
func (s *Session) setStatus(args []string) error {
	return s.changeEach(args[0], func(object cluster.APIObject) (effect.Write, error) {
		fields, err := parseOptions(cluster.KindOf(object), args[1:])
		if err != nil {
			return effect.Write{}, err
		}
		changes, err := userPatch(types.StrategicMergePatchType, patchFields{"status": fields})
		return effect.PatchStatus(object, changes), err
	})
}

// delete takes "orphan", "foreground" or "force" after the target.
func (s *Session) delete(args []string) error {
	return s.changeEach(args[0], func(object cluster.APIObject) (effect.Write, error) {
		w := effect.Delete(object)
		switch {
		case slices.Contains(args, "orphan"):
			w.Propagation = new(metav1.DeletePropagationOrphan)
		case slices.Contains(args, "foreground"):
			w.Propagation = new(metav1.DeletePropagationForeground)
		default:
			w.Propagation = new(metav1.DeletePropagationBackground)
		}
		if slices.Contains(args, "force") {
			w.GraceSeconds = new(int64)
		}
		return w, nil
	})
}
