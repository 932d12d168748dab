package apiserver

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// containerErrors checks both of a pod's lists of containers, across which a name must be unique.
func containerErrors(spec *corev1.PodSpec, specPath *field.Path) (errs field.ErrorList) {
	if len(spec.Containers) == 0 {
		return field.ErrorList{field.Required(specPath.Child("containers"), "")}
	}
	var names []string
	check := func(container *corev1.Container, at *field.Path) {
		errs = append(errs, oneContainerErrors(container, spec.Volumes, at)...)
		if slices.Contains(names, container.Name) {
			errs = append(errs, field.Duplicate(at.Child("name"), container.Name))
		}
		names = append(names, container.Name)
	}
	for i := range spec.Containers {
		at := specPath.Child("containers").Index(i)
		check(&spec.Containers[i], at)
		errs = append(errs, probeErrors(&spec.Containers[i], true, at)...)
	}
	errs = append(errs, hostPortErrors(spec.Containers, specPath.Child("containers"))...)
	for i := range spec.InitContainers {
		at := specPath.Child("initContainers").Index(i)
		check(&spec.InitContainers[i], at)
		errs = append(errs, probeErrors(&spec.InitContainers[i], cluster.IsSidecar(&spec.InitContainers[i]), at)...)
	}
	return errs
}

func oneContainerErrors(container *corev1.Container, volumes []corev1.Volume, at *field.Path) field.ErrorList {
	errs := requiredLabelErrors(container.Name, at.Child("name"))
	if container.Image == "" {
		errs = append(errs, field.Required(at.Child("image"), ""))
	}
	return slices.Concat(errs,
		portErrors(container.Ports, at.Child("ports")),
		envErrors(container.Env, at.Child("env")),
		mountErrors(container.VolumeMounts, volumes, at.Child("volumeMounts")),
		resourceErrors(&container.Resources, at.Child("resources")),
	)
}

func portErrors(ports []corev1.ContainerPort, listPath *field.Path) (errs field.ErrorList) {
	for i, port := range ports {
		at := listPath.Index(i)
		errs = append(errs, optionalNameErrors(port.Name, validation.IsValidPortName, at.Child("name"))...)
		if port.Name != "" && slices.ContainsFunc(ports[:i], func(other corev1.ContainerPort) bool { return other.Name == port.Name }) {
			errs = append(errs, field.Duplicate(at.Child("name"), port.Name))
		}
		if port.ContainerPort == 0 {
			errs = append(errs, field.Required(at.Child("containerPort"), ""))
			continue
		}
		problems := validation.IsValidPortNum(int(port.ContainerPort))
		errs = append(errs, errorsFor(at.Child("containerPort"), port.ContainerPort, problems)...)
	}
	return errs
}

// hostPortErrors finds a host port that is asked for twice. On the host's network, every port of a pod is one.
func hostPortErrors(containers []corev1.Container, listPath *field.Path) (errs field.ErrorList) {
	var taken []string
	for i := range containers {
		for j, port := range containers[i].Ports {
			if port.HostPort == 0 {
				continue
			}
			address := fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort)
			if slices.Contains(taken, address) {
				errs = append(errs, field.Duplicate(listPath.Index(i).Child("ports").Index(j).Child("hostPort"), address))
			}
			taken = append(taken, address)
		}
	}
	return errs
}

func envErrors(variables []corev1.EnvVar, listPath *field.Path) (errs field.ErrorList) {
	for i, variable := range variables {
		if variable.Name == "" {
			errs = append(errs, field.Required(listPath.Index(i).Child("name"), ""))
		}
		if variable.Value != "" && variable.ValueFrom != nil {
			errs = append(errs, field.Invalid(listPath.Index(i).Child("valueFrom"), "", "may not be specified when `value` is not empty"))
		}
	}
	return errs
}

func mountErrors(mounts []corev1.VolumeMount, volumes []corev1.Volume, listPath *field.Path) (errs field.ErrorList) {
	for i, mount := range mounts {
		at := listPath.Index(i)
		if !hasVolume(volumes, mount.Name) {
			errs = append(errs, field.NotFound(at.Child("name"), mount.Name))
		}
		if mount.MountPath == "" {
			errs = append(errs, field.Required(at.Child("mountPath"), ""))
		}
		if slices.ContainsFunc(mounts[:i], func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath }) {
			errs = append(errs, field.Invalid(at.Child("mountPath"), mount.MountPath, "must be unique"))
		}
		if path.IsAbs(mount.SubPath) {
			errs = append(errs, field.Invalid(listPath.Child("subPath"), mount.SubPath, "must be a relative path"))
		}
		if slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			errs = append(errs, field.Invalid(listPath.Child("subPath"), mount.SubPath, "must not contain '..'"))
		}
	}
	return errs
}

// probeErrors checks the probes of a container. keepsRunning is false for an init container that is not a sidecar.
func probeErrors(container *corev1.Container, keepsRunning bool, at *field.Path) (errs field.ErrorList) {
	check := func(name string, probe *corev1.Probe) {
		switch {
		case probe == nil:
			return
		case !keepsRunning:
			errs = append(errs, field.Forbidden(at.Child(name), "may not be set for init containers without restartPolicy=Always"))
			return
		}
		errs = append(errs, handlerErrors(&probe.ProbeHandler, at.Child(name))...)
		if probe != container.ReadinessProbe && probe.SuccessThreshold > 1 {
			errs = append(errs, field.Invalid(at.Child(name, "successThreshold"), probe.SuccessThreshold, "must be 1"))
		}
	}
	check("livenessProbe", container.LivenessProbe)
	check("readinessProbe", container.ReadinessProbe)
	check("startupProbe", container.StartupProbe)
	return errs
}

func handlerErrors(handler *corev1.ProbeHandler, at *field.Path) (errs field.ErrorList) {
	found := false
	check := func(name string, given bool) {
		if given && found {
			errs = append(errs, field.Forbidden(at.Child(name), "may not specify more than 1 handler type"))
		}
		found = found || given
	}
	check("exec", handler.Exec != nil)
	check("httpGet", handler.HTTPGet != nil)
	check("tcpSocket", handler.TCPSocket != nil)
	check("grpc", handler.GRPC != nil)
	if !found {
		return field.ErrorList{field.Required(at, "must specify a handler type")}
	}
	return errs
}
