package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Recovery is what is known of the cluster's EtcdRestores.
type Recovery struct {
	// Requests are oldest first. Unreadable says why they are not known.
	Requests   []RestoreRequest
	Unreadable string
	// AnswersAnew is true if the cluster answers on a connection made for this Observation, though it is not Reachable.
	AnswersAnew bool
	// ServesSnapshot is true if the cluster's API serves the data of the restore that is on record.
	ServesSnapshot bool
	// StaleNodes are the Nodes that the snapshot has brought back, and that no Machine has.
	StaleNodes []string
}

// RestoreRequest is one EtcdRestore.
type RestoreRequest struct {
	Name, UID, Snapshot string
	Phase               v1alpha1.RestorePhase
	Force               bool
	// Checked is zero until the snapshot, its keys and its Revision have been found sound.
	Checked  time.Time
	Revision string
}

// identity is what a request keeps when it is deleted and applied again.
func (r RestoreRequest) identity() string { return r.Name + "/" + r.Snapshot }

// Restore is the record of a restore. It counts only together with its request, so that an old copy of a control plane starts none.
type Restore struct {
	UID string `json:"uid"`
	// Machine is the name of the first Machine. It is empty until the old ones have gone.
	Machine string `json:"machine,omitempty"`
	// Proven repeats that the request is in the phase Rebuilding, for the times when requests cannot be read.
	Proven bool `json:"proven,omitempty"`
}

// RestoreReport is what a request's status is to say.
type RestoreReport struct {
	Name    string
	Phase   v1alpha1.RestorePhase
	Message string
}

// CurrentRestore returns the request that is on record.
func (o *Observation) CurrentRestore() (RestoreRequest, bool) {
	return find(o.Recovery.Requests, func(r RestoreRequest) bool { return r.UID == o.Record.Restore.UID })
}

// Restoring reports whether a restore is on record.
func (o *Observation) Restoring() bool { return o.Record.Restore.UID != "" }

func isRestored(m Machine) bool { return m.Restored }

// takeUp answers a request that is not the current one. It returns a step if that request becomes the current one, or fails.
func (o restore) takeUp(request, current RestoreRequest) Step {
	record := &o.pass.Record
	switch {
	case request.UID == record.Restore.UID || request.Phase.Final():
	case request.Phase == v1alpha1.RestoreRebuilding && !o.Restoring():
		// Only this phase destroys nothing, and so may go on by its status alone.
		record.Restore = Restore{UID: request.UID, Proven: true}
		return wait(WaitingForRestore, "Taking up EtcdRestore %s again", request.Name)
	case request.Phase != v1alpha1.RestoreChecking:
		return o.inPhase(request, v1alpha1.RestoreFailed, wait(WaitingForRestore, "Another restore has taken over, "+
			"or the control plane's record of this one was lost: create another if the cluster is still down"))
	case slices.Contains(o.Record.PastRestores.all(), request.identity()):
		o.report(request, v1alpha1.RestoreRefused, "A request with this name and snapshot has run before: to restore again, give it another name")
	case request.Checked.IsZero():
	case o.Restoring() && current.Phase != v1alpha1.RestoreFailed && current.Phase != v1alpha1.RestoreRebuilding:
		o.report(request, v1alpha1.RestoreRefused, "EtcdRestore %s is under way: wait for it, or delete it first", current.Name)
	case o.mayBegin(request):
		record.Restore = Restore{UID: request.UID}
		// The Origin rules out kubeadm init, whatever becomes of this restore.
		record.Origin = Origin{UID: o.Past.UID, Initialized: true}
		record.Replacement, record.Remediation, record.WaitingSince = Replacement{}, Remediation{}, time.Time{}
		past := append(o.Record.PastRestores.all(), request.identity())
		record.PastRestores = Names(strings.Join(past[max(0, len(past)-restoresRemembered):], " "))
		return wait(WaitingForRestore, "Beginning EtcdRestore %s", request.Name)
	}
	return nil
}

func (o restore) answers() bool { return o.Reachable || o.Recovery.AnswersAnew }

const hasQuorumRefusal = "The cluster answers, so its etcd has a quorum: to replace it all the same, create another restore with force"

// mayBegin reports whether a request that has been checked may destroy the Machines now, and otherwise says why not.
func (o restore) mayBegin(request RestoreRequest) bool {
	const refused, checking = v1alpha1.RestoreRefused, v1alpha1.RestoreChecking
	silentSince := o.LastOutage.Since
	if o.Past.Reported != InitDone {
		// No outage is reported of a cluster that this control plane has never seen.
		silentSince = request.Checked
	}
	switch {
	case o.Now.Sub(request.Checked) > checksFresh:
		o.report(request, refused, "It could not begin within %s of its checks: create another if it is still wanted", checksFresh)
	case o.ExternalEtcd:
		o.report(request, refused, "etcd is external, and so its owner's to restore")
	case o.Unmanageable != "":
		o.report(request, checking, "%s", o.Unmanageable)
	case o.answers() && !request.Force:
		o.report(request, refused, hasQuorumRefusal)
	case o.answers():
		purpose := "restore " + request.UID
		missing, ask := o.awaitSnapshot(purpose)
		if missing == "" {
			return true
		}
		o.report(request, checking, "The cluster has a quorum, so the restore waits for %s as it is now", missing)
		if ask {
			o.pass.SnapshotFor = purpose
		}
	case len(o.Machines) > 0 && (silentSince.IsZero() || o.Now.Sub(silentSince) < silencePatience):
		o.report(request, checking, "Waiting until the cluster has given no answer for %s, since a short silence is no sign of a lost quorum",
			silencePatience)
	default:
		return true
	}
	return false
}

// RestoreTarget is what is known so far of the cluster that an EtcdRestore names.
type RestoreTarget struct {
	Deleting bool
	// KubeconfigRefused says why Keelson will not use the cluster's kubeconfig.
	KubeconfigRefused error
	// SelfHosted is true if Keelson runs on the cluster, and HostingUnknown says why that cannot be told.
	SelfHosted     bool
	HostingUnknown error
}

// Refusal says why no snapshot may be restored to the cluster, or is nil.
func (t RestoreTarget) Refusal() error {
	switch {
	case t.Deleting:
		return errors.New("the cluster is being deleted")
	case t.KubeconfigRefused != nil:
		// A cluster that Keelson will not connect to may be well, and its silence must not pass for the loss of its quorum.
		return fmt.Errorf("the cluster cannot be asked whether it still runs: %w. Correct or delete that Secret first", t.KubeconfigRefused)
	case t.SelfHosted:
		return errors.New("the cluster is self-hosted, so Keelson would be destroyed half way: move it to another management cluster first")
	case t.HostingUnknown != nil:
		return fmt.Errorf("cannot tell whether Keelson itself runs on this cluster: %w", t.HostingUnknown)
	}
	return nil
}

// RestoredEtcdRevision returns the revision at which a restored etcd begins. The clock is ahead of every revision that was
// issued since the snapshot, after an earlier restore too, as long as etcd takes under a million writes a second.
func RestoredEtcdRevision(ofSnapshot int64, now time.Time) int64 {
	return max(now.UnixMicro(), ofSnapshot+1e9)
}
