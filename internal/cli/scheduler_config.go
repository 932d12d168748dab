package cli

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// loadSchedulerConfig reads the file, if there is one, into c, and checks the whole.
func loadSchedulerConfig(path string, c *config.Config) error {
	var file manifest.Object
	if path != "" {
		var err error
		if file, err = manifest.ReadSettings(path, configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"), &c.File); err != nil {
			return err
		}
	}
	_, err := c.Options(cluster.NewView())
	if mistake, ok := errors.AsType[*config.Error](err); ok && path != "" {
		return file.FieldError(mistake.Path, err)
	}
	return err
}

const devicesWarning = "The cluster has DeviceClasses, but Muster's scheduler does not support dynamic resource allocation: pods with resourceClaims will stay Pending"

// hasDeviceClasses reports whether the cluster uses dynamic resource allocation. Not being able to
// tell, for want of the API or of the right to read it, is no reason to say anything.
func hasDeviceClasses(ctx context.Context, c *connection) bool {
	client, err := metadata.NewForConfig(c.config)
	return err == nil && slices.ContainsFunc([]string{"v1", "v1beta1"}, func(version string) bool {
		classes, err := client.Resource(schema.GroupVersionResource{Group: "resource.k8s.io", Version: version, Resource: "deviceclasses"}).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && len(classes.Items) > 0
	})
}
