package snapshot

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/plan"
)

// scheduler keeps one cluster's schedule. It never asks the store, so a store that fails is no reason to skip a snapshot,
// whose own failure is what people get to see.
type scheduler struct{ etcdjob.Runner }

func (s scheduler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	subject, err := subjectOf(ctx, s.Runner, request.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	cluster, every := subject.cluster, subject.policy.Every
	if every <= 0 {
		metrics.ForgetSnapshots(request.NamespacedName)
	}
	if subject.policy.Snapshots == nil {
		return ctrl.Result{}, nil
	}
	objects, err := objectsOf(ctx, s.Runner, cluster)
	if err != nil {
		return ctrl.Result{}, err
	}
	if every > 0 {
		metrics.NoteSnapshots(request.NamespacedName, cmp.Or(plan.LastGood(objects.snapshots), cluster.CreationTimestamp.Time))
	}
	if subject.paused {
		return ctrl.Result{RequeueAfter: time.Minute}, nil
	}
	after, err := s.schedule(ctx, cluster, every, objects.snapshots)
	for _, failure := range plan.OldFailures(objects.snapshots) {
		err = errors.Join(err, remove(ctx, s.Cached, objects.named[failure.Name]))
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot keep a cluster's schedule of snapshots")
		after = min(after, time.Minute)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// schedule asks for a snapshot if one is due, and returns how soon to look again.
func (s scheduler) schedule(ctx context.Context, cluster *clusterv1.Cluster, every time.Duration, had []plan.Snapshot) (
	time.Duration, error) {
	if every <= 0 || !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return lookEvery, nil
	}
	now := time.Now()
	// A copy has its original's name, so the UID is what keeps the names of their snapshots apart.
	if due := plan.NextSnapshot(string(cluster.UID), every, had, now); due.After(now) {
		return min(lookEvery, due.Sub(now)), nil
	}
	return time.Minute, Request(ctx, s.Cached, cluster, plan.ForSchedule, now)
}

// Request asks for a snapshot. Its name changes only every few seconds, so a stale cache asks for no second one.
func Request(ctx context.Context, writer client.Writer, cluster *clusterv1.Cluster, takenFor string, now time.Time) error {
	snapshot := newSnapshot(cluster, cluster.Name+now.UTC().Truncate(10*time.Second).Format("-20060102-150405"))
	if takenFor != plan.ForSchedule {
		snapshot.Name += "-before"
	}
	metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, v1alpha1.TakenForAnnotation, takenFor)
	return client.IgnoreAlreadyExists(writer.Create(ctx, snapshot))
}
