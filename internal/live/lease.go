package live

import (
	"context"
	"os"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/effect"
)

const (
	leaseSeconds = 15
	renewEvery   = 5 * time.Second
)

// Notice is a Lease that is held for as long as the engine runs.
type Notice struct {
	Ref         cluster.Ref
	Annotations map[string]string
}

// announce writes the Lease, with a holder or without.
func (d *driver) announce(ctx context.Context, notice Notice, holder string) {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: notice.Ref.Namespace, Name: notice.Ref.Name, Annotations: notice.Annotations},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NowMicro())},
	}
	patch, _ := json.Marshal(lease) // an API type always encodes
	_, err := d.client.Do(ctx, &effect.Write{Verb: effect.VerbPatch, Ref: notice.Ref, PatchType: types.MergePatchType, Patch: patch})
	if apierrors.IsNotFound(err) {
		_, err = d.client.Do(ctx, new(effect.Create(lease)))
	}
	if err != nil && holder != "" && ctx.Err() == nil {
		d.log.Warn("Cannot renew the Lease, so commands will take this cluster for a stock one", "lease", notice.Ref.Name, "err", err)
	}
}

// hold takes the Lease, and keeps it until ctx ends.
func (d *driver) hold(ctx context.Context, notice Notice) {
	host, _ := os.Hostname()
	holder := "muster@" + host
	d.announce(ctx, notice, holder)
	d.group.Go(func() {
		for {
			select {
			case <-time.After(renewEvery):
				d.announce(ctx, notice, holder)
			case <-ctx.Done():
				d.announce(context.WithoutCancel(ctx), notice, "")
				return
			}
		}
	})
}
