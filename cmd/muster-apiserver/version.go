package main

import (
	"errors"
	"runtime/debug"
	_ "unsafe" // for go:linkname

	"k8s.io/component-base/version"
)

// Kubernetes' own build sets gitVersion with a linker flag, which "go install" cannot pass. Its default is
// v0.0.0, with which Helm rejects every chart that has a kubeVersion constraint.
//
//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

// setVersion makes /version report the Kubernetes release that is linked in.
func setVersion() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "k8s.io/kubernetes" {
				gitVersion = module.Version
				return gitVersion, version.SetDynamicVersion(gitVersion)
			}
		}
	}
	return "", errors.New("this binary does not record its Kubernetes version")
}
