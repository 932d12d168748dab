package manager

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-k8s/muster/internal/driver/live"
)

// cacheCheckInterval is how often the manager checks an API server whose watch cache has outlived a restore.
const cacheCheckInterval = 2 * time.Second

// restartAfterRestore replaces the engine, whose view and pending writes belong to a history that etcd has lost.
func (m *manager) restartAfterRestore() {
	m.Log.Warn("Reading the cluster again", "err", live.ErrRestored)
	m.requestRestart()
}

// checkForRestore takes the outcome of reading the Lease, which had been written as lastWritten before the read began.
// A Lease that has lost that write shows a restore even if no watch has broken, and however far etcd has come since.
func (e *leaderElector) checkForRestore(lastWritten *string, read *coordinationv1.Lease, err error) {
	if lastWritten == nil {
		return
	}
	lost := apierrors.IsNotFound(err) || (err == nil && live.IsOlderVersion(read.ResourceVersion, *lastWritten))
	if lost {
		e.lastWritten.Store(nil)
		e.manager.restartAfterRestore()
	}
}

// awaitCurrentCache waits while the API server's watch cache holds a history that etcd has lost, which happens when
// etcd is restored under a running API server. Lists and watches would then never show the controllers' writes, and
// the controllers would create the same pods without end.
func (m *manager) awaitCurrentCache(ctx context.Context, leaders []*leaderElector) {
	logged := false
	_ = wait.PollUntilContextCancel(ctx, cacheCheckInterval, true, func(ctx context.Context) (done bool, _ error) {
		isStale := slices.ContainsFunc(leaders, func(leader *leaderElector) bool { return leader.isCacheAheadOfEtcd(ctx) })
		if isStale && !logged {
			m.Log.Error("The API server still serves what etcd held before it was restored, so the controllers wait",
				"mend", "restart every kube-apiserver")
			logged = true
		}
		return !isStale, nil
	})
}

// isCacheAheadOfEtcd reads the Lease from the watch cache and then from etcd, and reports whether the first is newer.
func (e *leaderElector) isCacheAheadOfEtcd(ctx context.Context) bool {
	cached, err := e.client.LeaseInterface.Get(ctx, e.lease.Name, metav1.GetOptions{ResourceVersion: "0"})
	if err != nil {
		return false
	}
	stored, err := e.client.LeaseInterface.Get(ctx, e.lease.Name, metav1.GetOptions{})
	return err == nil && live.IsOlderVersion(stored.ResourceVersion, cached.ResourceVersion)
}
