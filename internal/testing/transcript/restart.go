package transcript

import (
	"strings"
	"time"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// restart runs "restart".
func (s *Session) restart([]string) error {
	s.Sim.Restart()
	return nil
}

// setGates runs "gates LIST". The list "stock" turns off every gate, and with them the rollout annotations.
func (s *Session) setGates(args []string) error {
	var gates controller.Gates
	if args[0] != "stock" {
		var err error
		gates, err = registry.ParseGates(args[0])
		if err != nil {
			return err
		}
	}
	s.config.Gates = gates
	s.Sim.Restart()
	return nil
}

// setControllers runs "controllers LIST", which has the syntax of the flag --controllers.
func (s *Session) setControllers(args []string) error {
	names, err := registry.Parse(strings.Split(args[0], ","))
	if err != nil {
		return err
	}
	s.config.Controllers = names
	s.Sim.Restart()
	return nil
}

// runJobs runs "jobs", which adds the stand-in for stock's Job controller.
func (s *Session) runJobs([]string) error {
	s.runsJobs = true
	s.Sim.Restart()
	return nil
}

// setSchedulerConfig runs "config {YAML}", which takes a KubeSchedulerConfiguration in YAML's flow style.
func (s *Session) setSchedulerConfig(args []string) error {
	s.config.Scheduler.File = configv1.KubeSchedulerConfiguration{}
	if err := yaml.UnmarshalStrict([]byte(args[0]), &s.config.Scheduler.File); err != nil {
		return err
	}
	// The configuration is validated here, because a restart cannot return an error.
	if _, err := s.config.Scheduler.Options(cluster.NewView()); err != nil {
		return err
	}
	s.Sim.Restart()
	return nil
}

// setCoalesce runs "coalesce DURATION", which sets engine.Options.Coalesce. A session starts without coalescing.
func (s *Session) setCoalesce(args []string) error {
	interval, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	s.Sim.Coalesce = interval
	s.Sim.Restart()
	return nil
}

// Register restarts the engine with the given out-of-tree scheduler plugins, in place of any registered before.
func (s *Session) Register(plugins ...scheduler.Registration) {
	s.config.Scheduler.Plugins = plugins
	s.Sim.Restart()
}
