package schedulingtest

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
)

// Configuration is the YAML of a KubeSchedulerConfiguration, without apiVersion and kind. The empty string is the
// default configuration.
type Configuration string

// File returns the YAML with apiVersion and kind added.
func (c Configuration) File() []byte {
	return []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + c)
}

// Parse decodes the YAML, and fails the test if it cannot. It does not validate the values.
func (c Configuration) Parse(t testing.TB) config.Config {
	t.Helper()
	var parsed config.Config
	if err := yaml.UnmarshalStrict(c.File(), &parsed.File); err != nil {
		t.Fatal(err)
	}
	return parsed
}

// ConfigurationFor returns the default configuration for even seeds. Odd seeds get one of two configurations
// that, between them, change the weights and the args of the configurable filter and score plugins.
func ConfigurationFor(seed uint64) Configuration {
	switch seed % 4 {
	case 1:
		return `
profiles:
- plugins:
    score: {enabled: [{name: ImageLocality, weight: 7}], disabled: [{name: TaintToleration}]}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      ignoredResources: [example.com/gpu]
      scoringStrategy:
        type: MostAllocated
        resources: [{name: cpu, weight: 3}, {name: memory}, {name: example.com/gpu, weight: 2}]
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints:
      - {maxSkew: 2, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
      - {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}
  - name: InterPodAffinity
    args: {hardPodAffinityWeight: 40, ignorePreferredTermsOfExistingPods: true}`
	case 3:
		return `
profiles:
- plugins:
    multiPoint: {enabled: [{name: VolumeBinding, weight: 6}], disabled: [{name: NodePorts}]}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: RequestedToCapacityRatio
        resources: [{name: cpu}, {name: memory, weight: 2}, {name: ephemeral-storage}]
        requestedToCapacityRatio:
          shape: [{utilization: 10, score: 0}, {utilization: 70, score: 10}, {utilization: 95, score: 3}]
  - name: NodeResourcesBalancedAllocation
    args: {resources: [{name: cpu}, {name: memory}, {name: example.com/gpu}]}
  - name: VolumeBinding
    args: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
  - name: NodeAffinity
    args:
      addedAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: NotIn, values: ["0"]}]}]
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 20, preference: {matchExpressions: [{key: size, operator: In, values: ["3"]}]}}`
	}
	return ""
}
