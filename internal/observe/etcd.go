package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/workload/etcd"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// defaultQuota is etcd's own, unless it is given quota-backend-bytes.
const defaultQuota = 2 << 30

// listEtcdKind lists one of the three kinds about etcd, or says why it cannot. A kind that is not installed has no objects.
func (o *Observer) listEtcdKind(ctx context.Context, reader client.Reader, kind string, list client.ObjectList, namespace string) string {
	if !o.cachesEtcdKinds() {
		reader = o.Live
	}
	return whyUnlisted(ctx, kind, reader.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy))
}

func (o *Observer) cachesEtcdKinds() bool {
	return o.EtcdKindsCached != nil && o.EtcdKindsCached.Load()
}

func whyUnlisted(ctx context.Context, kind string, err error) string {
	if err == nil || meta.IsNoMatchError(err) {
		return ""
	}
	log.FromContext(ctx).Error(err, "Cannot list "+kind)
	return kind + " cannot be read: check that Keelson's ClusterRole is installed, and see its log"
}

// SnapshotsByCluster names the index that a cache has once EtcdKindsCached is set. A namespace may hold thousands of snapshots.
const SnapshotsByCluster = "spec.clusterName"

// SnapshotsOf lists a Cluster's EtcdSnapshots. They may be the cache's own, so copy one before changing it.
func (o *Observer) SnapshotsOf(ctx context.Context, cluster *clusterv1.Cluster) ([]v1alpha1.EtcdSnapshot, error) {
	reader, options := o.Live, []client.ListOption{client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy}
	if o.cachesEtcdKinds() {
		reader, options = o.Cached, append(options, client.MatchingFields{SnapshotsByCluster: cluster.Name})
	}
	var list v1alpha1.EtcdSnapshotList
	err := reader.List(ctx, &list, options...)
	var own []v1alpha1.EtcdSnapshot
	for _, snapshot := range list.Items {
		if snapshot.Spec.ClusterName == cluster.Name {
			own = append(own, snapshot)
		}
	}
	return own, err
}

// etcdPolicy reads what the EtcdPolicies ask for, and the snapshots. Those come from the cache, since a stale one only delays.
func (o *Observer) etcdPolicy(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	if !o.TendsEtcd && s.Spec.Name == s.Admitted.Name {
		return
	}
	var policies v1alpha1.EtcdPolicyList
	s.EtcdPolicyUnreadable = o.listEtcdKind(ctx, reader, "EtcdPolicies", &policies, "")
	if len(policies.Items) == 0 {
		return
	}
	subject, err := o.subjectOf(ctx, state.Cluster)
	if err != nil {
		s.EtcdPolicyUnreadable = state.cannotRead(ctx, "The Cluster's namespace", err)
		return
	}
	s.EtcdPolicy = policy.EtcdFor(policies.Items, subject)
	if s.EtcdPolicy.Snapshots == nil {
		return
	}
	s.Survey = plan.Survey{Done: true, Closed: true}
	if o.Surveys != nil {
		s.Survey = o.Surveys.Of(state.Cluster, s.EtcdPolicy.Snapshots.Store).Survey
	}
	if err := nodehelper.CanRestore(&state.Effective.Spec.KubeadmConfigSpec); err != nil {
		s.RestoreRefused = err.Error()
	}
	snapshots, err := o.SnapshotsOf(ctx, state.Cluster)
	s.EtcdPolicyUnreadable = whyUnlisted(ctx, "EtcdSnapshots", err)
	for i := range snapshots {
		s.Snapshots = append(s.Snapshots, Snapshot(&snapshots[i]).AsOf(s.Now))
	}
	slices.SortFunc(s.Snapshots, func(a, b plan.Snapshot) int { return cmp.Compare(a.Name, b.Name) })
}

// Snapshot gives the planner's view of an EtcdSnapshot.
func Snapshot(object *v1alpha1.EtcdSnapshot) plan.Snapshot {
	return plan.Snapshot{
		Name: object.Name, TakenFor: object.Annotations[v1alpha1.TakenForAnnotation], Phase: object.Status.Phase,
		Taken: object.Status.TakenAt.Time, Finished: object.Status.FinishedAt.Time, Message: object.Status.Message,
	}
}

// etcdSpace adds what the planner needs to get etcd out of a NOSPACE alarm.
func etcdSpace(ctx context.Context, state *State) {
	s := &state.Observation
	if !s.Etcd.Known || !s.OutOfSpace() {
		return
	}
	// Only from 3.6 on does etcd tell its quota.
	for _, arg := range state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.Local.ExtraArgs {
		if quota, err := strconv.ParseInt(ptr.Deref(arg.Value, ""), 10, 64); arg.Name == "quota-backend-bytes" && err == nil {
			s.Etcd.Quota = cmp.Or(s.Etcd.Quota, quota)
		}
	}
	s.Etcd.Quota = cmp.Or(s.Etcd.Quota, defaultQuota)
	if source, ok := s.SnapshotSource(); ok {
		var err error
		if s.Etcd.Compactable, err = state.Workload.Etcd.Compactable(ctx, source.Name); err != nil {
			log.FromContext(ctx).Error(err, "Cannot tell whether etcd has history to compact")
		}
	}
}

func (o *Observer) probe(ctx context.Context, state, earlier *State) (_ plan.Etcd, err error) {
	ca := state.Certificates.GetByPurpose(secret.EtcdCA)
	if problem := state.Observation.Certificates.Problem; ca.KeyPair == nil && problem != "" {
		return plan.Etcd{}, errors.New(problem)
	}
	if ca.KeyPair == nil {
		return plan.Etcd{}, fmt.Errorf("the Secret %s is missing: restore it", secret.Name(state.Cluster.Name, secret.EtcdCA))
	}
	w := state.Workload
	if w.Etcd, err = o.Etcd.Cluster(state.Cluster.UID, w.Config, ca.KeyPair); err != nil {
		return plan.Etcd{}, err
	}
	var nodes, dead []string
	for _, m := range state.Observation.Machines {
		// A Machine that has been let go would only cost a timeout. If it is still listed, it is asked after all.
		if m.Node != "" && !isLetGo(m) {
			nodes = append(nodes, m.Node)
		}
	}
	// Waiting out a dead member's timeout again would age the other members' answers.
	if earlier != nil && earlier.Observation.Etcd.Known {
		dead = nodesWithNoLiveMember(&earlier.Observation)
	}
	members, err := w.Etcd.Probe(ctx, nodes, dead)
	if err != nil && !errors.Is(err, etcd.ErrSplit) {
		log.FromContext(ctx).V(2).Info("etcd does not answer", "err", err)
		return members, errors.New("no quorum of its members answers through the API server's port-forward")
	}
	return members, err
}

func nodesWithNoLiveMember(s *plan.Observation) (nodes []string) {
	for _, m := range s.Machines {
		if member, _ := s.Etcd.MemberOn(m.Node); !member.Alive {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}
