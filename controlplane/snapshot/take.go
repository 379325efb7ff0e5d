package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/workload/etcd"
)

const (
	progressEvery = 5 * time.Second
	// uploadsAtOnce is how many clusters of one policy are saved at a time.
	uploadsAtOnce = 3
	// importGrace is the time that the housekeeper gets to fill in an object that it has made, from the manifest that it has read.
	importGrace = 10 * time.Second
)

var errNoAnswer = errors.New("no member of etcd can be asked: kubectl keelson status shows why")

// taker carries out each EtcdSnapshot once.
type taker struct {
	etcdjob.Runner
	uploads *turns
}

func newTaker(runner etcdjob.Runner) taker { return taker{runner, &turns{atOnce: uploadsAtOnce}} }

func (t taker) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := &v1alpha1.EtcdSnapshot{}
	// The cache spares a start of the manager one request for each finished snapshot.
	for _, reader := range []client.Reader{t.Cached, t.Live} {
		if err := reader.Get(ctx, request.NamespacedName, object); err != nil || !object.Status.FinishedAt.IsZero() {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		if object.Annotations[v1alpha1.OriginAnnotation] == fromBucket && time.Since(object.CreationTimestamp.Time) < importGrace {
			return ctrl.Result{RequeueAfter: importGrace}, nil
		}
	}
	if err := t.MarkOrigin(ctx, object, &object.ObjectMeta); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	defer t.awaitTurn(ctx, object)()
	working, cancel := context.WithTimeout(ctx, etcdjob.Timeout)
	defer cancel()
	status, err := t.take(working, object)
	switch {
	case errors.Is(err, etcdjob.ErrOtherShard), ctx.Err() != nil:
		return ctrl.Result{}, nil
	case errors.Is(err, errNoAnswer) && plan.SnapshotMayWait(object.CreationTimestamp.Time, time.Now()):
		status = v1alpha1.EtcdSnapshotStatus{Phase: v1alpha1.SnapshotPending, Message: etcdjob.Message(err)}
		return ctrl.Result{RequeueAfter: 3 * time.Second}, t.report(ctx, object, status)
	case err != nil:
		ctrl.LoggerFrom(ctx).Error(err, "A snapshot failed")
		status = v1alpha1.EtcdSnapshotStatus{Phase: v1alpha1.SnapshotFailed, Message: etcdjob.Message(err), FinishedAt: metav1.Now()}
	}
	return ctrl.Result{}, t.report(ctx, object, status)
}

// awaitTurn lets pass at once a copy, which uploads nothing, and the snapshot that a restore waits for.
// It also lets pass one whose policy cannot be read, which take then fails.
func (t taker) awaitTurn(ctx context.Context, object *v1alpha1.EtcdSnapshot) (done func()) {
	subject, _ := subjectOf(ctx, t.Runner, etcdjob.ClusterOf(object))
	if subject.policy.Snapshots == nil || !observe.IsOriginal(object) || plan.IsForRestore(takenFor(object)) {
		return func() {}
	}
	return t.uploads.await(ctx, subject.policy)
}

// takenFor is cut short, since a tenant may write the annotation, and a manifest that is too long cannot be read.
func takenFor(object *v1alpha1.EtcdSnapshot) string {
	return fmt.Sprintf("%.300s", cmp.Or(object.Annotations[v1alpha1.TakenForAnnotation], plan.ForRequest))
}

func (t taker) report(ctx context.Context, object *v1alpha1.EtcdSnapshot, status v1alpha1.EtcdSnapshotStatus) error {
	before := object.DeepCopy()
	object.Status = status
	return client.IgnoreNotFound(t.Cached.Status().Patch(ctx, object, client.MergeFrom(before)))
}

func (t taker) take(ctx context.Context, object *v1alpha1.EtcdSnapshot) (none v1alpha1.EtcdSnapshotStatus, _ error) {
	cluster, kcp, err := t.ControlPlaneOf(ctx, t.Live, etcdjob.ClusterOf(object))
	if err != nil {
		return none, err
	}
	catalogue, err := openCatalogue(ctx, t.Runner, cluster)
	if err != nil {
		return none, err
	}
	// The bucket is the catalogue: an object that is a copy, has lost its status or repeats a name stands for what is there.
	if !observe.IsOriginal(object) {
		if catalogue, err = catalogue.Holding(ctx, object.Name); err != nil {
			return none, err
		}
	}
	manifest, err := catalogue.Manifest(ctx, object.Name)
	if !errors.Is(err, store.ErrNoSnapshot) || !observe.IsOriginal(object) {
		return readyStatus(catalogue.DatabaseObject(object.Name), manifest, manifest.TakenAt), err
	}

	state, err := t.Management(ctx, kcp, cluster)
	if err != nil {
		return none, err
	}
	state = t.WithWorkload(ctx, state)
	defer t.Etcd.Done(cluster.UID)
	source, ok := state.Observation.SnapshotSource()
	if !ok || catalogue.AwaitsClaim() {
		return none, errNoAnswer
	}
	details, err := describe(ctx, state)
	if err != nil {
		return none, err
	}
	details.Manifest.Name, details.Manifest.TakenFor = object.Name, takenFor(object)
	err = state.Workload.Etcd.Snapshot(ctx, source.Name, func(snapshot *etcd.Snapshot) error {
		details.Manifest.EtcdVersion, details.Manifest.EtcdRevision = snapshot.Version, snapshot.Revision
		return catalogue.Put(ctx, &details, &progress{Reader: snapshot, report: func(read int64) {
			message := fmt.Sprintf("%d of %d MiB, from etcd member %s", read>>20, source.Size>>20, source.Label())
			if err := t.report(ctx, object, v1alpha1.EtcdSnapshotStatus{Phase: v1alpha1.SnapshotRunning, Message: message}); err != nil {
				ctrl.LoggerFrom(ctx).V(3).Info("Cannot report a snapshot's progress", "err", err)
			}
		}})
	})
	return readyStatus(catalogue.DatabaseObject(object.Name), details.Manifest, time.Now()), err
}

// describe notes what a restore would need to know of the cluster as it is now.
func describe(ctx context.Context, state *observe.State) (details store.Details, _ error) {
	name := state.Observation.SnapshotRevision()
	details.Revision = state.RunningRevision()
	if details.Revision.Template == nil {
		return details, fmt.Errorf("the infrastructure template of revision %s cannot be read, so no Machine could be restored: "+
			"put that template back", name)
	}
	clusterID, err := readClusterID(ctx, state.Workload.Client)
	details.Manifest = store.Manifest{
		TakenAt: time.Now().UTC(), KubernetesVersion: details.Revision.Version, Revision: name, ClusterID: clusterID,
	}
	return details, err
}

func readyStatus(database string, manifest store.Manifest, finished time.Time) v1alpha1.EtcdSnapshotStatus {
	return v1alpha1.EtcdSnapshotStatus{
		Phase: v1alpha1.SnapshotReady, TakenAt: metav1.NewTime(manifest.TakenAt), FinishedAt: metav1.NewTime(cmp.Or(finished, time.Now())),
		KubernetesVersion: manifest.KubernetesVersion, Revision: manifest.Revision, Size: manifest.Size, Object: database,
	}
}

// progress reports now and then how much has been read.
type progress struct {
	io.Reader
	report func(read int64)
	read   int64
	last   time.Time
}

func (p *progress) Read(into []byte) (int, error) {
	if time.Since(p.last) >= progressEvery {
		p.report(p.read)
		p.last = time.Now()
	}
	n, err := p.Reader.Read(into)
	p.read += int64(n)
	return n, err
}
