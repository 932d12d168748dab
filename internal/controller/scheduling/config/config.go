// Package config turns a KubeSchedulerConfiguration into the scheduler's options. What
// Muster does not support it refuses by name, and never ignores.
package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

const defaultParallelism = 16

// Config describes a scheduler. The zero value is stock's default profile, scoring every node.
type Config struct {
	File configv1.KubeSchedulerConfiguration
	// SchedulerName names the only profile, if the file does not.
	SchedulerName string
	// Plugins are those from outside.
	Plugins []scheduler.Registration
}

// Error is a mistake in one field of the file.
type Error struct {
	// Path is such as profiles[0].plugins.score.
	Path    string
	Problem string
}

func (e *Error) Error() string { return e.Path + ": " + e.Problem }

func fieldError(path, format string, args ...any) error {
	return &Error{path, fmt.Sprintf(format, args...)}
}

func checkRange[N int32 | int64](path string, value *N, lowest, highest N) error {
	if value != nil && (*value < lowest || *value > highest) {
		return fieldError(path, "must be from %d to %d", lowest, highest)
	}
	return nil
}

// Parallelism is how many goroutines may evaluate a new shape.
func (c Config) Parallelism() int { return int(ptr.Deref(c.File.Parallelism, defaultParallelism)) }

// Options builds the profiles, whose plugins read the given view.
func (c Config) Options(view *cluster.View) (scheduling.Options, error) {
	const year = 365 * 24 * 3600
	file := &c.File
	first := ptr.Deref(file.PodInitialBackoffSeconds, 1)
	last := ptr.Deref(file.PodMaxBackoffSeconds, 10)
	options := scheduling.Options{FirstBackoff: time.Duration(first) * time.Second, LastBackoff: time.Duration(last) * time.Second}
	err := cmp.Or(
		c.checkUnsupportedFields(),
		checkRange("parallelism", file.Parallelism, 1, 1<<16),
		checkRange("percentageOfNodesToScore", file.PercentageOfNodesToScore, 0, 100),
		checkRange("podInitialBackoffSeconds", &first, 1, year),
		checkRange("podMaxBackoffSeconds", &last, first, year),
	)
	if err != nil {
		return options, err
	}
	registry, err := newRegistry(c.Plugins)
	if err != nil {
		return options, err
	}
	profiles := file.Profiles
	if len(profiles) == 0 {
		profiles = []configv1.KubeSchedulerProfile{{}}
	}
	for i := range profiles {
		path := fmt.Sprintf("profiles[%d]", i)
		profile, err := buildProfile(path, &profiles[i], registry, view)
		if err != nil {
			return options, err
		}
		if profile.SchedulerName, err = c.profileName(path+".schedulerName", &profiles[i], options.Profiles); err != nil {
			return options, err
		}
		profile.Percentage = int(ptr.Deref(cmp.Or(profiles[i].PercentageOfNodesToScore, file.PercentageOfNodesToScore), 100))
		options.Profiles = append(options.Profiles, profile)
	}
	return options, nil
}

func (c Config) profileName(path string, profile *configv1.KubeSchedulerProfile, earlier []*scheduling.Profile) (string, error) {
	name := ptr.Deref(profile.SchedulerName, "")
	switch {
	case name == "" && len(c.File.Profiles) > 1:
		return "", fieldError(path, "each of several profiles needs a name")
	case name != "" && c.SchedulerName != "" && name != c.SchedulerName:
		return "", fieldError(path, "is %s, but --scheduler-name is %s", name, c.SchedulerName)
	case slices.ContainsFunc(earlier, func(p *scheduling.Profile) bool { return p.SchedulerName == name }):
		return "", fieldError(path, "two profiles are named %s", name)
	}
	return cmp.Or(name, c.SchedulerName, corev1.DefaultSchedulerName), nil
}

func (c Config) checkUnsupportedFields() error {
	file := &c.File
	for _, setting := range []struct {
		path  string
		isSet bool
	}{
		{"extenders", len(file.Extenders) > 0},
		{"leaderElection.resourceLock", !slices.Contains([]string{"", "leases"}, file.LeaderElection.ResourceLock)},
		{"enableProfiling", ptr.Deref(file.EnableProfiling, false)},
		{"enableContentionProfiling", ptr.Deref(file.EnableContentionProfiling, false)},
		{"delayCacheUntilActive", file.DelayCacheUntilActive},
		{"clientConnection.acceptContentTypes", file.ClientConnection.AcceptContentTypes != ""},
		{"clientConnection.contentType", !slices.Contains([]string{"", "application/vnd.kubernetes.protobuf"}, file.ClientConnection.ContentType)},
	} {
		if setting.isSet {
			return fieldError(setting.path, "not supported by Muster")
		}
	}
	return nil
}
