package observe

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// Letters reads what a restore's node and the manager have left for each other in the bucket.
type Letters interface {
	Receipt(context.Context, *State, *v1alpha1.EtcdRestore, revision.Machine) (plan.Receipt, error)
	WordGiven(context.Context, *State, *v1alpha1.EtcdRestore, revision.Machine) (bool, error)
}

// restores reads the Cluster's EtcdRestores.
func (o *Observer) restores(ctx context.Context, reader client.Reader, state *State) {
	if !o.TendsEtcd {
		return
	}
	var list v1alpha1.EtcdRestoreList
	recovery := &state.Observation.Recovery
	recovery.Unreadable = o.listEtcdKind(ctx, reader, "EtcdRestores", &list, state.Cluster.Namespace)
	state.Restores = slices.DeleteFunc(list.Items, func(r v1alpha1.EtcdRestore) bool { return r.Spec.ClusterName != state.Cluster.Name })
	slices.SortFunc(state.Restores, func(a, b v1alpha1.EtcdRestore) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := range state.Restores {
		request := Request(&state.Restores[i])
		if IsOriginal(&state.Restores[i]) || request.Phase == v1alpha1.RestoreChecking || request.Phase.Final() {
			recovery.Requests = append(recovery.Requests, request)
		}
	}
	recovery.MembersLocated = len(recovery.Requests) > 0 && len(state.MemberURLs()) > 0
	if state.Observation.Record.SparesWorkers {
		state.readRestoredWorkers(ctx, reader)
	}
}

// Request gives the planner's view of an EtcdRestore. A copy of another counts as unchecked.
func Request(r *v1alpha1.EtcdRestore) plan.RestoreRequest {
	request := plan.RestoreRequest{
		Name: r.Name, UID: string(r.UID), Snapshot: r.Spec.Snapshot, Force: r.Spec.Force, Rehearse: r.Spec.Rehearse, GiveUp: r.Spec.GiveUp,
		Phase: cmp.Or(r.Status.Phase, v1alpha1.RestoreChecking),
	}
	if checked := r.Status.Checked; IsOriginal(r) {
		request.Checked, request.Machine = checked.At.Time, r.Status.Machine
		request.Stored, request.Taken = cmp.Or(checked.Snapshot, r.Spec.Snapshot), checked.TakenAt.Time
	}
	return request
}

// IsOriginal reports whether Keelson has marked an EtcdRestore or an EtcdSnapshot as this very object. A backup tool
// brings an old one back with another UID, and what was asked for once must not be done again.
func IsOriginal(request metav1.Object) bool {
	return request.GetAnnotations()[v1alpha1.OriginAnnotation] == string(request.GetUID())
}

// Restore returns the EtcdRestore with a UID, or nil.
func (s *State) Restore(uid string) *v1alpha1.EtcdRestore {
	for i := range s.Restores {
		if string(s.Restores[i].UID) == uid {
			return &s.Restores[i]
		}
	}
	return nil
}

// MemberURLs returns every address at which a member of the cluster's etcd may serve: those on record, and those of its Machines.
func (s *State) MemberURLs() []string {
	urls := strings.Fields(string(s.Observation.Record.EtcdPlace.URLs))
	for _, m := range s.Machines {
		for _, address := range m.Status.Addresses {
			if address.Type == clusterv1.MachineInternalIP || address.Type == clusterv1.MachineExternalIP {
				urls = append(urls, "https://"+net.JoinHostPort(address.Address, "2379"))
			}
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// letters reads the receipt of each staged Machine that is waited for, and whether an adopted one has been told to start.
func (o *Observer) letters(ctx context.Context, state *State) {
	s := &state.Observation
	if o.Letters == nil || len(state.Restores) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	cause := func(err error) string {
		if err == nil {
			return ""
		}
		log.FromContext(ctx).Error(err, "Cannot read a restore's letters")
		return "the EtcdPolicy, its Secrets or its store are gone or fail, and the manager's log has the cause"
	}
	s.Recovery.Staged = slices.Clone(s.Recovery.Staged)
	for i, m := range state.Staged {
		staged := &s.Recovery.Staged[i]
		if restore := state.Restore(staged.For); restore != nil && !restore.Status.Phase.Final() && !staged.Deleting {
			var err error
			staged.Receipt, err = o.Letters.Receipt(ctx, state, restore, m)
			staged.Unread = cause(err)
		}
	}
	restore := state.Restore(s.Record.Restore.UID)
	for i, m := range state.Machines {
		if restore != nil && restore.Status.Phase == v1alpha1.RestoreRestoring && s.Machines[i].Restored {
			var err error
			s.Recovery.WordGiven, err = o.Letters.WordGiven(ctx, state, restore, m)
			s.Recovery.WordUnread = cause(err)
		}
	}
}

// staysSilent spares a restore the long waits for a cluster whose outage has been reported. It asks briefly, if the answer matters at all.
func (o *Observer) staysSilent(ctx context.Context, state *State) bool {
	// An API server that is slower than this is still noticed, by the staged node's questions to etcd.
	const briefly = 3 * time.Second
	s := &state.Observation
	if o.Letters != nil && s.AwaitsWord() {
		return true
	}
	if o.Letters == nil || s.LastOutage.Reason == "" || !s.ThreatensCluster() {
		return false
	}
	s.Recovery.AnswersAnew = o.answersAnew(ctx, state, briefly)
	return !s.Recovery.AnswersAnew
}

// answersAnew asks a cluster that a restore is about to destroy. A manager that has just started has no connection yet,
// and that is no sign of a lost quorum. Nor is the lack of Machines, on a management cluster that was built anew.
func (o *Observer) answersAnew(ctx context.Context, state *State, within time.Duration) bool {
	s := &state.Observation
	if s.Recovery.AnswersAnew || !s.ThreatensCluster() || !s.AsksWhetherClusterAnswers() {
		return s.Recovery.AnswersAnew
	}
	config, err := workloadconfig.Read(ctx, o.Live, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return false
	}
	config.Timeout = within
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return false
	}
	// A load balancer with no backend drops the connection, which client-go would try again for seconds.
	err = core.RESTClient().Get().Namespace(kubeadmconfig.Key.Namespace).Resource("configmaps").Name(kubeadmconfig.Key.Name).
		MaxRetries(0).Do(ctx).Error()
	// A server that turns the kubeconfig away is running all the same.
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}
