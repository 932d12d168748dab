package apiserver

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func eachContainer(spec *corev1.PodSpec, visit func(*corev1.Container)) {
	for i := range spec.InitContainers {
		visit(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		visit(&spec.Containers[i])
	}
}

// defaultPodSpec sets the defaults that pods and templates share. A missing one would make
// an unchanged template look new.
func defaultPodSpec(spec *corev1.PodSpec) {
	orDefault(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	orDefault(&spec.DNSPolicy, corev1.DNSClusterFirst)
	orDefault(&spec.SchedulerName, corev1.DefaultSchedulerName)
	orDefault(&spec.SecurityContext, &corev1.PodSecurityContext{})
	orDefault(&spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	eachContainer(spec, defaultContainer)
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
}

func defaultContainer(c *corev1.Container) {
	orDefault(&c.ImagePullPolicy, defaultPullPolicy(c.Image))
	orDefault(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	orDefault(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		orDefault(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, variable := range c.Env {
		if from := variable.ValueFrom; from != nil {
			defaultFieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				orDefault(&from.FileKeyRef.Optional, new(false))
			}
		}
	}
	for _, list := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		for name, amount := range list {
			amount.RoundUp(resource.Milli)
			list[name] = amount
		}
	}
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		defaultProbe(probe)
	}
	if c.Lifecycle != nil {
		for _, handler := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			defaultHTTPGet(cmp.Or(handler, &corev1.LifecycleHandler{}).HTTPGet)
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
	if defaultHTTPGet(probe.HTTPGet); probe.GRPC != nil {
		orDefault(&probe.GRPC.Service, new(""))
	}
}

func defaultHTTPGet(request *corev1.HTTPGetAction) {
	if request != nil {
		orDefault(&request.Path, "/")
		orDefault(&request.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		orDefault(&ref.APIVersion, "v1")
	}
}

func defaultVolume(v *corev1.VolumeSource) {
	readable := new(corev1.ConfigMapVolumeSourceDefaultMode)
	defaultFiles := func(files []corev1.DownwardAPIVolumeFile) {
		for _, file := range files {
			defaultFieldRef(file.FieldRef)
		}
	}
	switch {
	case *v == corev1.VolumeSource{}:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case v.ConfigMap != nil:
		orDefault(&v.ConfigMap.DefaultMode, readable)
	case v.Secret != nil:
		orDefault(&v.Secret.DefaultMode, readable)
	case v.HostPath != nil:
		orDefault(&v.HostPath.Type, new(corev1.HostPathUnset))
	case v.Image != nil:
		orDefault(&v.Image.PullPolicy, defaultPullPolicy(v.Image.Reference))
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		orDefault(&v.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	case v.DownwardAPI != nil:
		orDefault(&v.DownwardAPI.DefaultMode, readable)
		defaultFiles(v.DownwardAPI.Items)
	case v.Projected != nil:
		orDefault(&v.Projected.DefaultMode, readable)
		for _, source := range v.Projected.Sources {
			if source.ServiceAccountToken != nil {
				orDefault(&source.ServiceAccountToken.ExpirationSeconds, new(int64(3600)))
			}
			defaultFiles(cmp.Or(source.DownwardAPI, &corev1.DownwardAPIProjection{}).Items)
		}
	}
}

func defaultPullPolicy(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], "@")
	if _, tag, _ := strings.Cut(name, ":"); tag == "latest" || tag == "" && !pinned {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultPod(spec *corev1.PodSpec) {
	defaultPodSpec(spec)
	orDefault(&spec.EnableServiceLinks, new(true))
	eachContainer(spec, func(c *corev1.Container) {
		c.Resources.Requests = addMissing(c.Resources.Requests, c.Resources.Limits)
		for i := range c.Ports {
			if spec.HostNetwork {
				orDefault(&c.Ports[i].HostPort, c.Ports[i].ContainerPort)
			}
		}
	})
}
