package apiserver

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// eachContainer visits the init containers and then the regular containers.
func eachContainer(spec *corev1.PodSpec, visit func(*corev1.Container)) {
	for i := range spec.InitContainers {
		visit(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		visit(&spec.Containers[i])
	}
}

// defaultPodSpec sets the defaults that pods and pod templates share. If a default is missing here, an
// unchanged manifest differs from the live template, and a plan shows a rollout that would not happen.
func defaultPodSpec(spec *corev1.PodSpec) {
	orDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	orDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	orDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	orDefault(&spec.SecurityContext, &corev1.PodSecurityContext{})
	orDefault(&spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	eachContainer(spec, defaultContainer)
	if spec.Resources != nil {
		roundUp(spec.Resources.Requests, spec.Resources.Limits)
	}
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
}

func defaultContainer(container *corev1.Container) {
	orDefault(&container.ImagePullPolicy, defaultPullPolicy(container.Image))
	orDefault(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	orDefault(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range container.Ports {
		orDefault(&container.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil {
			defaultFieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				orDefault(&from.FileKeyRef.Optional, new(false))
			}
		}
	}
	roundUp(container.Resources.Requests, container.Resources.Limits)
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		defaultProbe(probe)
	}
	if container.Lifecycle != nil {
		for _, handler := range []*corev1.LifecycleHandler{container.Lifecycle.PostStart, container.Lifecycle.PreStop} {
			if handler != nil {
				defaultHTTPGet(handler.HTTPGet)
			}
		}
	}
}

// roundUp rounds every amount up to a thousandth.
func roundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			amount.RoundUp(resource.Milli)
			list[name] = amount
		}
	}
}

func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	orDefault(&probe.TimeoutSeconds, 1)
	orDefault(&probe.PeriodSeconds, 10)
	orDefault(&probe.SuccessThreshold, 1)
	orDefault(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		orDefault(&probe.GRPC.Service, new(""))
	}
}

func defaultHTTPGet(action *corev1.HTTPGetAction) {
	if action != nil {
		orDefault(&action.Path, "/")
		orDefault(&action.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		orDefault(&ref.APIVersion, "v1")
	}
}

func defaultVolume(source *corev1.VolumeSource) {
	fileMode := new(corev1.ConfigMapVolumeSourceDefaultMode)
	defaultFiles := func(files []corev1.DownwardAPIVolumeFile) {
		for _, file := range files {
			defaultFieldRef(file.FieldRef)
		}
	}
	switch {
	case *source == corev1.VolumeSource{}:
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case source.ConfigMap != nil:
		orDefault(&source.ConfigMap.DefaultMode, fileMode)
	case source.Secret != nil:
		orDefault(&source.Secret.DefaultMode, fileMode)
	case source.HostPath != nil:
		orDefault(&source.HostPath.Type, new(corev1.HostPathUnset))
	case source.Image != nil:
		orDefault(&source.Image.PullPolicy, defaultPullPolicy(source.Image.Reference))
	case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
		orDefault(&source.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	case source.DownwardAPI != nil:
		orDefault(&source.DownwardAPI.DefaultMode, fileMode)
		defaultFiles(source.DownwardAPI.Items)
	case source.Projected != nil:
		orDefault(&source.Projected.DefaultMode, fileMode)
		for _, projection := range source.Projected.Sources {
			if projection.ServiceAccountToken != nil {
				orDefault(&projection.ServiceAccountToken.ExpirationSeconds, new(int64(3600)))
			}
			if projection.DownwardAPI != nil {
				defaultFiles(projection.DownwardAPI.Items)
			}
		}
	}
}

// defaultPullPolicy returns Always for an image that is tagged latest, or that has neither a tag nor a digest.
func defaultPullPolicy(image string) corev1.PullPolicy {
	// Only the last path element is searched, because a registry's port also follows a colon.
	name, _, hasDigest := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], "@")
	_, tag, _ := strings.Cut(name, ":")
	if tag == "latest" || tag == "" && !hasDigest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// defaultPod sets the defaults of a pod, which include some that a pod template does not get.
func defaultPod(spec *corev1.PodSpec) {
	defaultPodSpec(spec)
	orDefault(&spec.EnableServiceLinks, new(true))
	eachContainer(spec, func(container *corev1.Container) {
		container.Resources.Requests = addMissing(container.Resources.Requests, container.Resources.Limits)
		if !spec.HostNetwork {
			return
		}
		for i := range container.Ports {
			orDefault(&container.Ports[i].HostPort, container.Ports[i].ContainerPort)
		}
	})
}
