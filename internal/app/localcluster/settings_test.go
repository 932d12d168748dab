package localcluster

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/muster-k8s/muster/internal/controller/nodelifecycle"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// saveSettings does to the state file what a start with the given settings does, and reads the file back.
func saveSettings(t *testing.T, folder Folder, given Settings) clusterState {
	t.Helper()
	state, err := folder.readState()
	if err == nil {
		state, err = state.withSettings(given, folder)
	}
	if err == nil {
		err = folder.writeState(state)
	}
	if err == nil {
		state, err = folder.readState()
	}
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func folderWithEverySetting(t *testing.T) Folder {
	t.Helper()
	folder := Folder(t.TempDir())
	if err := folder.prepare(); err != nil {
		t.Fatal(err)
	}
	config := &SchedulerConfig{Path: "packing.yaml"}
	kind := configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration")
	if _, err := manifest.ReadSettings("../../../examples/scheduler/bin-packing.yaml", kind, &config.Content); err != nil {
		t.Fatal(err)
	}
	saveSettings(t, folder, Settings{
		APIServerArgs:  []string{"v=2"},
		IgnoreWebhooks: new(true),
		EngineSettings: EngineSettings{
			SchedulerConfig: config,
			FeatureGates:    new("AllAlpha=false,AllBeta=false"),
			NodeGracePeriod: &metav1.Duration{Duration: 5 * time.Second},
		},
	})
	return folder
}

func TestSettingsLastUntilAnEmptyValueDropsThem(t *testing.T) {
	folder := folderWithEverySetting(t)
	defaultGates, _ := registry.ParseGates("")

	state := saveSettings(t, folder, Settings{})
	engine, err := state.configure(registry.Config{}, EngineSettings{})
	if err != nil {
		t.Fatal(err)
	}
	options, _ := engine.Scheduler.Options(cluster.NewView())
	if len(options.Profiles) != 2 || engine.Gates == defaultGates || engine.NodeGracePeriod != 5*time.Second {
		t.Errorf("a start without flags has %+v", engine)
	}
	if got := state.apiserverArgs(); !slices.Equal(got, []string{"--ignore-webhooks", "--apiserver-arg", "v=2"}) {
		t.Errorf("a start without flags gives the API server %q", got)
	}

	state = saveSettings(t, folder, Settings{
		APIServerArgs:  []string{""},
		IgnoreWebhooks: new(false),
		EngineSettings: EngineSettings{
			SchedulerConfig: &SchedulerConfig{},
			FeatureGates:    new(""),
			NodeGracePeriod: &metav1.Duration{Duration: nodelifecycle.DefaultGracePeriod},
		},
	})
	engine, err = state.configure(registry.Config{}, EngineSettings{})
	want := registry.Config{Gates: defaultGates, NodeGracePeriod: nodelifecycle.DefaultGracePeriod}
	if err != nil || !reflect.DeepEqual(engine, want) {
		t.Errorf("after the flags were dropped, the engine has %+v, %v", engine, err)
	}
	left := slices.Concat(state.apiserverArgs(), state.apiserverFlagsKept(Settings{}), state.engineFlagsKept(EngineSettings{}))
	if len(left) > 0 {
		t.Errorf("after the flags were dropped, %q are left", left)
	}
}

func TestAFlagThatContradictsASavedOneIsRefusedBeforeAnythingChanges(t *testing.T) {
	folder := folderWithEverySetting(t)
	before, _ := os.ReadFile(folder.path(stateFile))
	t.Setenv("MUSTER_APISERVER", "false")
	given := Settings{EngineSettings: EngineSettings{SchedulerName: new("other")}}
	err := Up(t.Context(), Options{Folder: folder, Settings: given}, nil)
	for _, want := range []string{"--scheduler-name is other", "--config (a copy of packing.yaml)", "--config="} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if after, _ := os.ReadFile(folder.path(stateFile)); !slices.Equal(before, after) {
		t.Errorf("the state file became %s", after)
	}
}
