package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Member is all that other control planes need to know of one.
type Member struct {
	Key types.NamespacedName
	// Subject has the labels of its Cluster and its namespace. The Index never changes them.
	Subject policy.Subject
	Slot    Slot
	Stage   Showing
	// AwaitsStage is true while it has a pending revision and comes after another stage.
	AwaitsStage bool
}

// Slot is where a Member stands with the budgets of its policies. The zero value neither holds a slot nor wants one.
type Slot struct {
	// Started, Claims and WaitingSince are as in plan.Peer.
	Started, WaitingSince time.Time
	Claims                bool
	// Unwatched and Failed are as in plan.Peer.
	Unwatched, Failed bool
	// Unseen is true until Keelson has seen the Member's cluster run. Its record is then only the word of whoever created it.
	Unseen bool
	// ForBudget is true if a free slot may be all that the Member needs, rather than the end of a freeze, a halt or a closed window.
	ForBudget bool
}

func (s Slot) held() bool { return s.Claims || !s.Started.IsZero() }

// Showing is what a Member shows to a later stage.
type Showing struct {
	// Counts is false while its Cluster is being deleted.
	Counts  bool
	Trouble Trouble
	// Version, SettledSince and SettledOn are as in plan.StageMember.
	Version      semver.Version
	SettledSince time.Time
	SettledOn    plan.SettledOn
}

// Trouble is what keeps a Member from promoting a revision. A greater one is more urgent.
type Trouble uint8

// The values of Trouble.
const (
	NoTrouble Trouble = iota
	Unseen
	WorkersUnavailable
	Pending
	Queued
	WorkersOutdated
	Rolling
	Refused
	Paused
	Unavailable
	DownInRollout
	Stalled
)

// String is the end of a sentence about the Member. The passing troubles are in the past tense, since a later stage
// is not woken each time that one Member hands over to the next.
func (t Trouble) String() string {
	return [...]string{
		NoTrouble:          "",
		Unseen:             "was last seen with a change that its controller had yet to see",
		Pending:            "has a change that waits",
		Queued:             "was last seen waiting for a slot",
		Rolling:            "was last seen rolling out",
		Refused:            "has a topology that Cluster API fails to apply",
		Paused:             "is paused",
		Unavailable:        "is not available",
		WorkersUnavailable: "has workers that are not available",
		WorkersOutdated:    "has workers that are not current",
		DownInRollout:      "is not available, in the middle of a rollout",
		Stalled:            "has a stalled rollout",
	}[t]
}

func (t Trouble) passes() bool { return t == Unseen || t == Queued || t == Rolling }

// Tolerable is as in plan.StageMember. Any other trouble may be the doing of the very change that is to be promoted.
func (t Trouble) Tolerable() bool {
	return t == Pending || t == Paused || t == Unavailable || t == WorkersUnavailable
}

// same may take equal times in different zones for different, which only costs an update.
func (m *Member) same(other *Member) bool {
	return m.Slot == other.Slot && m.AwaitsStage == other.AwaitsStage && m.showsSame(other)
}

func (m *Member) showsSame(other *Member) bool {
	a, b := m.Stage, other.Stage
	return m.Subject.Equal(other.Subject) && a.Counts == b.Counts && a.Trouble == b.Trouble && a.Version.Equals(b.Version) &&
		a.SettledSince.Equal(b.SettledSince) && a.SettledOn == b.SettledOn
}

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// SubjectOf reads what policies select a Cluster by.
func SubjectOf(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (policy.Subject, error) {
	namespace := &corev1.Namespace{}
	if err := reader.Get(ctx, client.ObjectKey{Name: cluster.Namespace}, namespace); err != nil {
		return policy.Subject{}, fmt.Errorf("reading the labels of namespace %s: %w", cluster.Namespace, err)
	}
	return policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespace.Labels}, nil
}

// EtcdPolicyOf reads what the EtcdPolicies ask of a Cluster.
func EtcdPolicyOf(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (policy.Etcd, error) {
	var policies v1alpha1.EtcdPolicyList
	if err := reader.List(ctx, &policies); err != nil {
		return policy.Etcd{}, fmt.Errorf("listing EtcdPolicies: %w", err)
	}
	subject, err := SubjectOf(ctx, reader, cluster)
	if err != nil {
		return policy.Etcd{}, err
	}
	return policy.EtcdFor(policies.Items, subject), nil
}
