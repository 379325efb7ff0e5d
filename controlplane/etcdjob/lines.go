package etcdjob

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// Workers is enough for each cluster of a fleet to have its own. One that has nothing to do costs only a goroutine.
const Workers = 1000

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Run adds a controller that runs each cluster's jobs of one kind one at a time, and different clusters' side by side.
// A job's context ends when its object is deleted. A write of a job's status does not wake it.
func Run(mgr ctrl.Manager, kind client.Object, job reconcile.Reconciler) error {
	l := &lines{
		cached: mgr.GetClient(), kind: kind, job: job,
		waiting: map[line][]ctrl.Request{}, places: map[ctrl.Request]*place{},
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(kind, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(kind, handler.Funcs{UpdateFunc: l.updated, DeleteFunc: l.deleted}).
		WatchesRawSource(source.Func(l.start)).
		WithOptions(controller.Options{MaxConcurrentReconciles: Workers}).
		Complete(l)
}

// line names the jobs that wait for each other. The snapshot from before a restore does not wait for the cluster's others.
type line struct {
	cluster    client.ObjectKey
	forRestore bool
}

// place is one job's place in its line.
type place struct {
	line line
	// stop is set once the job runs.
	stop context.CancelFunc
}

// lines gives each job its turn. A job that waits holds no worker, however long its line is.
type lines struct {
	cached client.Reader
	kind   client.Object
	job    reconcile.Reconciler
	queue  queue

	mu sync.Mutex
	// waiting has the job whose turn it is first.
	waiting map[line][]ctrl.Request
	places  map[ctrl.Request]*place
}

func (l *lines) start(_ context.Context, q queue) error {
	l.queue = q
	return nil
}

func (l *lines) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	// A job that is gone still takes its turn, so that it passes it on.
	object := l.kind.DeepCopyObject().(client.Object)
	if err := l.cached.Get(ctx, request.NamespacedName, object); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	own := line{ClusterOf(object), plan.IsForRestore(object.GetAnnotations()[v1alpha1.TakenForAnnotation])}
	if !l.takeTurn(request, own, stop) {
		return ctrl.Result{}, nil
	}
	defer l.passTurn(request)
	return l.job.Reconcile(ctx, request)
}

// takeTurn puts a job in line unless it is there, and reports whether its turn has come.
func (l *lines) takeTurn(request ctrl.Request, own line, stop context.CancelFunc) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places[request] == nil {
		l.places[request] = &place{line: own}
		l.waiting[own] = append(l.waiting[own], request)
	}
	place := l.places[request]
	if l.waiting[place.line][0] != request {
		return false
	}
	place.stop = stop
	return true
}

func (l *lines) passTurn(request ctrl.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.places[request].line
	delete(l.places, request)
	rest := l.waiting[own][1:]
	if len(rest) == 0 {
		delete(l.waiting, own)
		return
	}
	l.waiting[own] = rest
	l.queue.Add(rest[0])
}

// updated sees the deletions that a finalizer holds up, and those that the cache missed before the name was used again.
func (l *lines) updated(_ context.Context, e event.UpdateEvent, _ queue) {
	before, after := e.ObjectOld, e.ObjectNew
	if before.GetUID() != after.GetUID() || !before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) {
		l.withdraw(before)
	}
}

func (l *lines) deleted(_ context.Context, e event.DeleteEvent, _ queue) { l.withdraw(e.Object) }

// withdraw stops a job if it runs. It then gets another turn, in case it has something to clean up or is a new one of that name.
func (l *lines) withdraw(job client.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(job)}
	if place := l.places[request]; place != nil && place.stop != nil {
		place.stop()
		l.queue.Add(request)
	}
}
