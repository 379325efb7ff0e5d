package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/secret"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

const (
	// surveyEvery is the time between two surveys at rest, and surveyRetry that after a failure or before kubeadm init.
	surveyEvery, surveyRetry = time.Hour, 30 * time.Second
	surveyTimeout            = time.Minute
	// surveyPoll is how often a Cluster that is paused or being deleted is looked at. That takes no request.
	surveyPoll = 2 * time.Second
)

// SetupSurveys adds the controllers that look at the buckets for each Cluster and for each EtcdPolicy.
// The source that it returns wakes a control plane whose survey has changed.
func SetupSurveys(mgr ctrl.Manager, runner etcdjob.Runner) (source.Source, error) {
	surveyed, rekeyed := make(chan event.GenericEvent), make(chan event.GenericEvent)
	everyCluster := handler.EnqueueRequestsFromMapFunc(wake.All(runner.Cached, &clusterv1.ClusterList{}))
	ofSnapshot := func(_ context.Context, object client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: etcdjob.ClusterOf(object)}}
	}
	edited := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return source.Channel(surveyed, handler.EnqueueRequestsFromMapFunc(wake.ControlPlaneOf)), errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("etcdsurvey").
			For(&clusterv1.Cluster{}, wake.OnChange(func(a, b *clusterv1.Cluster) bool {
				return a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) ||
					a.Annotations[v1alpha1.StartEmptyAnnotation] != b.Annotations[v1alpha1.StartEmptyAnnotation] ||
					!equality.Semantic.DeepEqual(a.Status.Initialization, b.Status.Initialization)
			})).
			Watches(&v1alpha1.EtcdPolicy{}, everyCluster, edited).
			WatchesRawSource(source.Channel(rekeyed, everyCluster)).
			Watches(&corev1.Namespace{}, wake.Relabelled(runner.Cached, &clusterv1.ClusterList{})).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(ofAuthority),
				builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})).
			// The delay lets the snapshots of one import share a survey.
			Watches(&v1alpha1.EtcdSnapshot{}, wake.After(5*time.Second, ofSnapshot), wake.OnChange(Finished)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 10}).Complete(surveyor{runner, sendTo(surveyed)}),
		ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.EtcdPolicy{}, edited).
			WithOptions(controller.Options{MaxConcurrentReconciles: 10}).Complete(&prober{Runner: runner, changed: sendTo(rekeyed)}),
	)
}

func sendTo(events chan<- event.GenericEvent) func(context.Context, client.Object) {
	return func(ctx context.Context, object client.Object) {
		select {
		case events <- event.GenericEvent{Object: object}:
		case <-ctx.Done():
		}
	}
}

// ofAuthority maps a Secret with a certificate authority or the service-account key to its Cluster.
func ofAuthority(_ context.Context, object client.Object) []ctrl.Request {
	cluster, purpose, err := secret.ParseSecretName(object.GetName())
	if err != nil || purpose == secret.Kubeconfig {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: cluster}}}
}

// surveyor follows one cluster's life in the bucket: whether it has a predecessor, whether it can be restored, and its end.
type surveyor struct {
	etcdjob.Runner
	changed func(context.Context, client.Object)
}

func (s surveyor) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster := &clusterv1.Cluster{}
	if err := s.Cached.Get(ctx, request.NamespacedName, cluster); err != nil {
		s.Surveys.Forget(request.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	wanted, err := fleet.EtcdPolicyOf(ctx, s.Cached, cluster)
	if err != nil || wanted.Snapshots == nil || len(wake.ControlPlaneOf(ctx, cluster)) == 0 {
		s.Surveys.Forget(request.NamespacedName)
		return ctrl.Result{}, err
	}
	// Git may bring the control plane after its Cluster. And clusterctl move deletes a Cluster, but only while that is paused.
	_, kcp, err := s.ControlPlaneOf(ctx, s.Cached, request.NamespacedName)
	if apierrors.IsNotFound(err) || (err == nil && annotations.IsPaused(cluster, kcp)) {
		return ctrl.Result{RequeueAfter: surveyPoll}, nil
	} else if err != nil {
		// Its etcd is external, or another shard serves it. Either can change with no edit of the Cluster.
		s.Surveys.Forget(request.NamespacedName)
		return ctrl.Result{RequeueAfter: surveyRetry}, nil //nolint:nilerr // There is nothing to survey.
	}

	working, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	last := s.Surveys.Of(cluster, wanted.Snapshots.Store)
	next, after := last, surveyPoll
	if cluster.DeletionTimestamp.IsZero() {
		next, after = s.survey(working, cluster)
	} else if !last.Closed {
		next.Closed = s.close(working, cluster, last.ID)
	}
	next.Cluster, next.Policy = cluster.UID, wanted
	s.Surveys.Set(request.NamespacedName, next)
	if next.Survey != last.Survey {
		s.changed(ctx, cluster)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// survey also says when the next one is due.
func (s surveyor) survey(ctx context.Context, cluster *clusterv1.Cluster) (observe.Survey, time.Duration) {
	found := observe.Survey{Survey: plan.Survey{Done: true}}
	catalogue, err := openCatalogue(ctx, s.Runner, cluster)
	if err == nil {
		err = s.placeCluster(ctx, cluster, catalogue, &found)
	}
	if err == nil {
		err = s.judge(ctx, cluster, catalogue, &found)
	}
	if err != nil {
		found.Problem = etcdjob.Message(err)
	}
	// Whoever waits for a new cluster, or has mended a store, should not have to wait an hour for the next answer.
	if err != nil || !hasRun(cluster) || catalogue.AwaitsClaim() {
		return found, surveyRetry
	}
	return found, surveyEvery
}

// placeCluster notes the identity of a cluster that has run, and looks for the predecessor of one that has not.
func (s surveyor) placeCluster(ctx context.Context, cluster *clusterv1.Cluster, catalogue *store.Catalogue, found *observe.Survey) error {
	if !hasRun(cluster) {
		life, err := catalogue.Predecessor(ctx)
		found.Predecessor = plan.Predecessor{ID: life.ID, Snapshot: life.Snapshot}
		return err
	}
	if !catalogue.Pinned() {
		return nil
	}
	// A backup tool brings the pin back without its owner.
	if err := catalogue.Pin(ctx, s.Live); err != nil {
		return err
	}
	found.ID = catalogue.ID()
	// A backup tool may have brought it back after its deletion.
	if err := catalogue.MarkDeleted(ctx, false); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot take back the mark of a cluster's deletion, which then lapses with its next snapshot")
	}
	return nil
}

// judge makes those checks of a restore that are cheap, which is all but the download and the dry run.
func (s surveyor) judge(ctx context.Context, cluster *clusterv1.Cluster, catalogue *store.Catalogue, found *observe.Survey) (err error) {
	if found.Newest, err = catalogue.Newest(ctx); errors.Is(err, store.ErrNoSnapshot) {
		return nil
	} else if err != nil {
		return err
	}
	details, refusal := catalogue.Details(ctx, found.Newest)
	if refusal != nil && !store.IsLasting(refusal) {
		return refusal
	}
	if refusal == nil {
		refusal = nodehelper.CanRestore(&details.Revision.KubeadmConfigSpec)
	}
	if refusal != nil {
		found.RefusalReason, found.Refusal = v1alpha1.SnapshotUnusableReason, "snapshot "+found.Newest+": "+etcdjob.Message(refusal)
	} else if refusal = s.hosting(ctx, cluster); refusal != nil {
		found.RefusalReason, found.Refusal = v1alpha1.SelfHostedReason, etcdjob.Message(refusal)
	}
	found.Unopened, err = catalogue.Unopened(ctx)
	return err
}

// hosting is a restore's refusal of a cluster that Keelson runs on.
func (s surveyor) hosting(ctx context.Context, cluster *clusterv1.Cluster) error {
	machines, err := s.machinesOf(ctx, cluster)
	target := plan.RestoreTarget{HostingUnknown: err}
	nodes := map[string]string{}
	for _, m := range machines {
		if m.Status.NodeRef.IsDefined() {
			nodes[m.Status.NodeRef.Name] = m.Spec.ProviderID
		}
	}
	if err == nil {
		target.SelfHosted, target.HostingUnknown = versionfacts.HasLocalNode(ctx, s.Live, nodes)
	}
	return target.Refusal()
}

func (s surveyor) machinesOf(ctx context.Context, cluster *clusterv1.Cluster) ([]clusterv1.Machine, error) {
	var list clusterv1.MachineList
	err := s.Cached.List(ctx, &list, observe.InCluster(cluster)...)
	return slices.DeleteFunc(list.Items, func(m clusterv1.Machine) bool { return !util.IsControlPlaneMachine(&m) }), err
}

// close marks a cluster as deleted, once no Machine is left that could give another snapshot. It reports whether it has tried.
// The identity from the last survey stands in for a pin that has gone first, as when the namespace is deleted.
func (s surveyor) close(ctx context.Context, cluster *clusterv1.Cluster, id string) bool {
	if machines, err := s.machinesOf(ctx, cluster); err != nil || len(machines) > 0 {
		return false
	}
	// A Cluster that never ran has no say about the snapshots that kept it waiting.
	if !hasRun(cluster) {
		return true
	}
	catalogue, err := store.Open(ctx, s.Live, cluster)
	if err == nil && catalogue.Pinned() {
		id = catalogue.ID()
	}
	if err == nil && id != "" {
		err = catalogue.Of(id).MarkDeleted(ctx, true)
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot mark a cluster as deleted in its bucket, so the next of its name will wait for its owner")
	}
	return true
}
