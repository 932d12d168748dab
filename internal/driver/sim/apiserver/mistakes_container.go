package apiserver

import (
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func (f *mistakeFinder) checkContainers(spec *corev1.PodSpec, path *field.Path) {
	seen := map[string]bool{}
	for at, container := range allContainers(spec, path) {
		f.checkName(container.Name, validation.IsDNS1123Label, at.Child("name"))
		f.reportIf(seen[container.Name], at.Child("name"), "two containers are named %q", container.Name)
		seen[container.Name] = true
		f.reportIf(container.Image == "", at.Child("image"), "the container %s has no image", container.Name)
		f.checkVariables(container.Env, at.Child("env"))
		f.checkMounts(container.VolumeMounts, spec.Volumes, at.Child("volumeMounts"))
		f.checkPorts(container.Ports, at.Child("ports"))
		f.checkProbe(container.ReadinessProbe, at.Child("readinessProbe"))
		f.checkProbeThatRestarts(container.LivenessProbe, at.Child("livenessProbe"))
		f.checkProbeThatRestarts(container.StartupProbe, at.Child("startupProbe"))
	}
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		hasProbe := c.ReadinessProbe != nil || c.LivenessProbe != nil || c.StartupProbe != nil
		f.reportIf(hasProbe && !cluster.IsSidecar(c), path.Child("initContainers").Index(i),
			"%s has a probe, so it must be a sidecar, with restartPolicy Always", c.Name)
	}
	for i, container := range spec.Containers {
		isMapped := func(port corev1.ContainerPort) bool { return port.HostPort != 0 && port.HostPort != port.ContainerPort }
		f.reportIf(spec.HostNetwork && slices.ContainsFunc(container.Ports, isMapped), path.Child("containers").Index(i).Child("ports"),
			"on the host's network, a hostPort cannot differ from its containerPort")
	}
}

func (f *mistakeFinder) checkVariables(variables []corev1.EnvVar, listPath *field.Path) {
	for i, v := range variables {
		f.reportIf(v.Name == "", listPath.Index(i), "the variable has no name")
		f.reportIf(v.Value != "" && v.ValueFrom != nil, listPath.Index(i), "%s has both value and valueFrom", v.Name)
	}
}

func (f *mistakeFinder) checkMounts(mounts []corev1.VolumeMount, volumes []corev1.Volume, listPath *field.Path) {
	mounted := map[string]bool{}
	for i, mount := range mounts {
		at := listPath.Index(i)
		f.reportIf(mount.MountPath == "", at.Child("mountPath"), "the path is missing")
		f.reportIf(mounted[mount.MountPath], at.Child("mountPath"), "two volumes are mounted at %s", mount.MountPath)
		mounted[mount.MountPath] = true
		leavesVolume := filepath.IsAbs(mount.SubPath) || strings.Contains("/"+mount.SubPath+"/", "/../")
		f.reportIf(leavesVolume, at.Child("subPath"), `%q starts with "/" or has a ".."`, mount.SubPath)
		f.reportIf(!hasVolume(volumes, mount.Name), at.Child("name"), "the pod has no volume named %q", mount.Name)
	}
}

func hasVolume(volumes []corev1.Volume, name string) bool {
	return slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == name })
}

func (f *mistakeFinder) checkPorts(ports []corev1.ContainerPort, listPath *field.Path) {
	seen := map[string]bool{}
	for i, port := range ports {
		at := listPath.Index(i)
		isNumber := len(validation.IsValidPortNum(int(port.ContainerPort))) == 0
		f.reportIf(!isNumber, at.Child("containerPort"), "it is %d, and must be from 1 to 65535", port.ContainerPort)
		if port.Name != "" {
			f.checkName(port.Name, validation.IsValidPortName, at.Child("name"))
			f.reportIf(seen[port.Name], at.Child("name"), "two ports are named %q", port.Name)
			seen[port.Name] = true
		}
	}
}

// checkProbe takes a probe that may be nil.
func (f *mistakeFinder) checkProbe(probe *corev1.Probe, at *field.Path) {
	if probe == nil {
		return
	}
	actions := []bool{probe.Exec != nil, probe.HTTPGet != nil, probe.TCPSocket != nil, probe.GRPC != nil}
	given := slices.DeleteFunc(actions, func(isGiven bool) bool { return !isGiven })
	f.reportIf(len(given) != 1, at, "it needs exactly one of exec, httpGet, tcpSocket and grpc, and has %d", len(given))
}

func (f *mistakeFinder) checkProbeThatRestarts(probe *corev1.Probe, at *field.Path) {
	f.checkProbe(probe, at)
	f.reportIf(probe != nil && probe.SuccessThreshold > 1, at.Child("successThreshold"), "only a readinessProbe may have over 1")
}
