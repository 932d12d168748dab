package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Election is the settings of stock's --leader-elect flags.
type Election struct {
	// Without Elect, the process leads whatever the Leases say.
	Elect                                     bool
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// SchedulerLease and SchedulerNamespace, if set, replace the usual ones.
	SchedulerLease, SchedulerNamespace string
}

// DefaultElection returns stock's defaults.
func DefaultElection() Election {
	return Election{Elect: true, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second}
}

// NoElection is for a process that is known to be the only one.
func NoElection() Election {
	election := DefaultElection()
	election.Elect = false
	return election
}

// leaderElector is some controllers, and the Lease that entitles a process to run them.
type leaderElector struct {
	*manager
	lease       cluster.Ref
	controllers []registry.Name
	lock        *resourcelock.LeaseLock

	isLeader atomic.Bool
	// callbackMutex keeps the end of one from overtaking the start of the next.
	callbackMutex sync.Mutex
	// writeDeadline is the renew deadline after the last renewal, counted from before that was sent.
	writeDeadline atomic.Pointer[time.Time]
}

func defaultLease(config registry.Config, name registry.Name) cluster.Ref {
	lease := registry.LeaseRef
	switch name {
	case registry.SimNodes:
		lease.Name = "muster-simnodes"
	case registry.Scheduler:
		// With stock's own Lease, the two never place pods together, and each is the other's standby.
		lease.Name = "kube-scheduler"
		if own := config.NewScheduler(cluster.NewView()); !own.Serves(corev1.DefaultSchedulerName) {
			lease.Name = "muster-scheduler-" + own.Name()
		}
	default:
	}
	return lease
}

func (s *manager) newLeaderElectors() (electors []*leaderElector, err error) {
	config := rest.CopyConfig(s.config)
	config.QPS, config.Timeout = -1, s.Election.RenewDeadline/2
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	identity := resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("muster_%s_%s", host, uuid.NewUUID())}
	for _, name := range s.Engine.Controllers {
		lease := defaultLease(s.Engine, name)
		if name == registry.Scheduler {
			lease.Name, lease.Namespace = cmp.Or(s.Election.SchedulerLease, lease.Name), cmp.Or(s.Election.SchedulerNamespace, lease.Namespace)
		}
		i := slices.IndexFunc(electors, func(o *leaderElector) bool { return o.lease == lease })
		if i < 0 {
			o := &leaderElector{manager: s, lease: lease}
			o.lock = &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: lease.Namespace, Name: lease.Name}, LockConfig: identity, Client: leaseClient{client.Leases(lease.Namespace), o},
			}
			if _, err := o.newClientGoElector(); err != nil {
				return nil, fmt.Errorf("leader election: %w", err)
			}
			i, electors = len(electors), append(electors, o)
		}
		electors[i].controllers = append(electors[i].controllers, name)
	}
	return electors, nil
}

func (o *leaderElector) newClientGoElector() (*leaderelection.LeaderElector, error) {
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: o.lock, Name: o.lease.Name,
		LeaseDuration: o.Election.LeaseDuration, RenewDeadline: o.Election.RenewDeadline, RetryPeriod: o.Election.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				o.callbackMutex.Lock()
				defer o.callbackMutex.Unlock()
				o.setLeading(true)
				<-ctx.Done()
				o.setLeading(false)
			},
			OnStoppedLeading: func() {},
		},
	})
}

func (o *leaderElector) setLeading(isLeader bool) {
	o.isLeader.Store(isLeader)
	o.metrics.leading.WithLabelValues(o.lease.Name).Set(float64(workload.One(isLeader)))
	o.requestRestart()
}

// run stands for election again and again, until ctx ends. It then gives up the Lease.
func (o *leaderElector) run(ctx context.Context) {
	o.metrics.leading.WithLabelValues(o.lease.Name).Set(0)
	switch {
	case o.Election.Elect:
		for ctx.Err() == nil {
			elector, _ := o.newClientGoElector() // it has been made once
			elector.Run(ctx)
		}
	case o.lease == registry.LeaseRef:
		o.holdWithoutElection(ctx)
	default:
		o.setLeading(true)
		return
	}
	// Not the elector's own release, which would also follow a failed renewal, while writes may be on their way.
	ctx = context.WithoutCancel(ctx)
	if record, _, err := o.lock.Get(ctx); err == nil && record.HolderIdentity == o.lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = o.lock.Update(ctx, *record) // it runs out in any case
	}
}

// holdWithoutElection holds the Lease with no election, since commands read there what is served.
func (o *leaderElector) holdWithoutElection(ctx context.Context) {
	for since := metav1.Now(); ctx.Err() == nil; {
		record := resourcelock.LeaderElectionRecord{
			HolderIdentity: o.lock.Identity(), LeaseDurationSeconds: int(o.Election.LeaseDuration.Seconds()), AcquireTime: since, RenewTime: metav1.Now(),
		}
		_, _, err := o.lock.Get(ctx)
		if err == nil {
			err = o.lock.Update(ctx, record)
		} else if apierrors.IsNotFound(err) {
			err = o.lock.Create(ctx, record)
		}
		if err != nil && ctx.Err() == nil {
			o.Log.Warn("Cannot renew the Lease, so commands will take this cluster for a stock one", "lease", o.lease.Name, "err", err)
		}
		if !o.isLeader.Load() {
			o.setLeading(true)
		}
		select {
		case <-time.After(o.Election.RetryPeriod):
		case <-ctx.Done():
		}
	}
}

// leaseClient is the client of an office's lock. It puts on the Lease what is served, and notes each renewal.
type leaseClient struct {
	coordinationclient.LeaseInterface
	leaderElector *leaderElector
}

func (l leaseClient) Leases(string) coordinationclient.LeaseInterface { return l }

func (l leaseClient) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return l.renew(lease, func() (*coordinationv1.Lease, error) { return l.LeaseInterface.Create(ctx, lease, options) })
}

func (l leaseClient) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return l.renew(lease, func() (*coordinationv1.Lease, error) { return l.LeaseInterface.Update(ctx, lease, options) })
}

func (l leaseClient) renew(lease *coordinationv1.Lease, write func() (*coordinationv1.Lease, error)) (*coordinationv1.Lease, error) {
	o := l.leaderElector
	if o.lease == registry.LeaseRef {
		served := o.Engine
		served.Controllers = o.enabledControllers(served.Controllers)
		for key, value := range served.Notice() {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
		}
	}
	until := time.Now().Add(o.Election.RenewDeadline)
	written, err := write()
	if err == nil {
		o.writeDeadline.Store(&until)
	}
	return written, err
}

var errRenewDeadlinePassed = errors.New("the Lease has not been renewed in time, so another process may be leading")

// enforceRenewDeadline refuses every write past the renew deadline of any of the offices. The elector would notice
// too, but later, and not before a process that was suspended has sent what it had in hand.
func enforceRenewDeadline(electors []*leaderElector) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			for _, o := range electors {
				if request.Method != http.MethodGet && o.Election.Elect && time.Now().After(*o.writeDeadline.Load()) {
					return nil, errRenewDeadlinePassed
				}
			}
			return next.RoundTrip(request)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
