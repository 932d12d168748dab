package cli

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// loadSchedulerConfig reads the KubeSchedulerConfiguration at path into settings.File, unless path is empty.
// It then validates all of settings. An error about a field of the file gives the field's line.
func loadSchedulerConfig(path string, settings *config.Config) (err error) {
	var file manifest.Object
	if path != "" {
		kind := configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration")
		file, err = manifest.ReadSettings(path, kind, &settings.File)
		if err != nil {
			return err
		}
	}
	_, err = settings.Options(cluster.NewView())
	if configErr, ok := errors.AsType[*config.Error](err); ok && path != "" {
		return file.FieldError(configErr.Path, err)
	}
	return err
}

const devicesWarning = "The cluster has DeviceClasses, but Muster's scheduler does not support dynamic resource allocation: " +
	"pods with resourceClaims will stay Pending"

// hasDeviceClasses reports whether the cluster uses dynamic resource allocation. It returns false if the API
// is not served or the user may not list DeviceClasses, because neither is a reason to print a warning.
func hasDeviceClasses(ctx context.Context, conn *connection) bool {
	client, err := metadata.NewForConfig(conn.config)
	if err != nil {
		return false
	}
	for _, version := range []string{"v1", "v1beta1"} {
		resource := schema.GroupVersionResource{Group: "resource.k8s.io", Version: version, Resource: "deviceclasses"}
		classes, err := client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil && len(classes.Items) > 0 {
			return true
		}
	}
	return false
}
