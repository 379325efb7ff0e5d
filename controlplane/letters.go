package controlplane

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/store/mailbox"
)

// letters is the manager's end of what it and a staged node tell each other through the bucket.
type letters struct{ live client.Reader }

// open finds the letters of the Machine that has a KubeadmConfig. Their key is derived and not stored, so each try at creating
// the Machine gives the same one, and a Machine that is staged anew gets another.
func (l letters) open(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore, config *bootstrapv1.KubeadmConfig) (
	store.Staging, error) {
	ca := state.Certificates.GetByPurpose(secret.EtcdCA)
	if config == nil || ca == nil || ca.KeyPair == nil {
		return store.Staging{}, errors.New("the Machine's KubeadmConfig or the etcd CA cannot be read")
	}
	key, err := hkdf.Key(sha256.New, ca.KeyPair.Key, nil, "keelson restore "+string(restore.UID)+" "+string(config.UID), sha256.Size)
	if err != nil {
		return store.Staging{}, err
	}
	catalogue, err := store.Open(ctx, l.live, state.Cluster)
	return store.Staging{Catalogue: catalogue, Restore: string(restore.UID), Key: key}, err
}

// survivorSnapshot names what the node with a KubeadmConfig saves of an old member.
func survivorSnapshot(state *observe.State, config *bootstrapv1.KubeadmConfig) string {
	return state.Cluster.Name + config.CreationTimestamp.UTC().Format("-20060102-150405") + "-survivor"
}

func (l letters) ticket(
	ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore, config *bootstrapv1.KubeadmConfig, stored store.Manifest,
) (mailbox.Ticket, error) {
	staging, err := l.open(ctx, state, restore, config)
	if err != nil {
		return mailbox.Ticket{}, err
	}
	var saveAs string
	if state.Observation.NodeSavesSurvivor(observe.Request(restore)) {
		saveAs = survivorSnapshot(state, config)
	}
	ticket, err := staging.Ticket(ctx, stored.Name, saveAs)
	ticket.EtcdRevision, ticket.Stored.EtcdRevision = restore.Status.Checked.EtcdRevision, stored.EtcdRevision
	ticket.Members, ticket.EtcdCluster = state.MemberURLs(), state.Observation.Record.EtcdPlace.ID
	ticket.Latest, ticket.Rehearsal = restore.Spec.Latest, restore.Spec.Rehearse
	return ticket, err
}

// Receipt implements observe.Letters.
func (l letters) Receipt(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore, m revision.Machine) (
	plan.Receipt, error) {
	staging, err := l.open(ctx, state, restore, m.Config)
	if err != nil {
		return plan.Receipt{}, err
	}
	left, age, err := staging.Receipt(ctx)
	if err != nil || left.Written.IsZero() {
		return plan.Receipt{}, err
	}
	receipt := plan.Receipt{
		Left: true, Age: age, Node: left.Node, Problem: left.Problem, Hopeless: left.Hopeless,
		Witness: left.Witness, LeaderNow: left.LeaderNow, Listened: left.Listened, Unsaved: left.Unsaved,
		Heard: left.Heard, Unexplained: left.Unexplained,
	}
	if data := left.Data; data != nil {
		receipt.Built, receipt.Keys, receipt.Revision, receipt.FromSurvivor = true, data.Keys, data.EtcdRevision, data.FromSurvivor
		receipt.Survivor, receipt.SurvivorRevision = data.Survivor.URL, data.Survivor.EtcdRevision
		if data.Survivor.SHA256 != "" {
			receipt.SavedAs = survivorSnapshot(state, m.Config)
		}
	}
	return receipt, nil
}

// WordGiven implements observe.Letters.
func (l letters) WordGiven(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore, m revision.Machine) (bool, error) {
	staging, err := l.open(ctx, state, restore, m.Config)
	if err != nil {
		return false, err
	}
	return staging.WordGiven(ctx)
}
