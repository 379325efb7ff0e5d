package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

const (
	// requestFresh is how long a request may wait to begin, as under a pause, and still be what its person wants.
	requestFresh = time.Hour
	// restoresRemembered bounds the Record's PastRestores.
	restoresRemembered = 5
)

// Recovery is what is known of the cluster's EtcdRestores.
type Recovery struct {
	// Requests are oldest first. Unreadable says why they are not known.
	Requests   []RestoreRequest
	Unreadable string
	// Staged are the Machines that have been made for a request, and are no part of the control plane yet.
	Staged []StagedMachine
	// MembersLocated is true if there is an address at which a staged Machine could ask a member of etcd.
	MembersLocated bool
	// AnswersAnew is true if the cluster answers on a connection made for this Observation, though it is not Reachable.
	AnswersAnew bool
	// WordGiven is true if the Machine of the restore that is on record has been told to start. WordUnread says why that is not known.
	WordGiven  bool
	WordUnread string
	// ServesSnapshot is true if the cluster's API serves the data of that restore. Nodes are known only then.
	ServesSnapshot bool
	Nodes          []RestoredNode
	// Workers are those that have had a Node. They are known, unless WorkersUnread says why not, while the Record has SparesWorkers.
	Workers       []RestoredWorker
	WorkersUnread string
}

// RestoreRequest is one EtcdRestore.
type RestoreRequest struct {
	Name, UID string
	// Snapshot is empty if the request is for the newest data.
	Snapshot        string
	Force, Rehearse bool
	GiveUp          []string

	Phase v1alpha1.RestorePhase
	// Checked is zero until the request's source and its revision have been found sound.
	Checked time.Time
	// Stored is the snapshot that was checked then, if any, and Taken the moment that it shows.
	Stored string
	Taken  time.Time
	// Machine is the name for its staged Machine. It is on record in the status before that Machine is created.
	Machine string
}

// Identity is what a request keeps when it is deleted and applied again.
func (r RestoreRequest) Identity() string { return r.Name + "/" + cmp.Or(r.Snapshot, "latest") }

// Restore is the record of a restore. It counts only together with its request, so that an old copy of a control plane starts none.
type Restore struct {
	UID string `json:"uid"`
	// Machine and Node name the first Machine, and Started is when its turn came. They are unset until the old Machines have gone.
	Machine string    `json:"machine,omitempty"`
	Node    string    `json:"node,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Proven repeats that the request is in the phase Rebuilding, for the times when requests cannot be read.
	Proven bool `json:"proven,omitempty"`
}

// RestoreReport is what a request's status is to say. Machine, Source and Loses stay as they are if they are empty.
type RestoreReport struct {
	Name                   string
	Phase                  v1alpha1.RestorePhase
	Message                string
	Machine, Source, Loses string
}

// CurrentRestore returns the request that is on record.
func (o *Observation) CurrentRestore() (RestoreRequest, bool) {
	return find(o.Recovery.Requests, func(r RestoreRequest) bool { return r.UID == o.Record.Restore.UID })
}

// Restoring reports whether a restore is on record. A rehearsal never is.
func (o *Observation) Restoring() bool { return o.Record.Restore.UID != "" }

func isRestored(m Machine) bool { return m.Restored }

// takeUp answers a request that is not the current one. It returns a step if that request becomes the current one, or fails.
func (o restore) takeUp(request, current RestoreRequest) Step {
	record := &o.pass.Record
	switch {
	case request.UID == record.Restore.UID || request.Phase.Final() || request.Rehearse:
	case request.Phase == v1alpha1.RestoreRebuilding && !o.Restoring():
		// Only this phase destroys nothing, and so may go on by its status alone.
		record.Restore = Restore{UID: request.UID, Proven: true}
		return wait(WaitingForRestore, "Taking up EtcdRestore %s again", request.Name)
	case request.Phase != v1alpha1.RestoreChecking:
		return o.end(request, v1alpha1.RestoreFailed, "Another restore has taken over, "+
			"or the control plane's record of this one was lost: create another if the cluster is still down")
	case slices.Contains(o.Record.PastRestores.all(), request.Identity()):
		o.report(request, v1alpha1.RestoreRefused, "A request with this name and snapshot has run before: to restore again, give it another name")
	case request.Checked.IsZero():
	case o.Restoring() && current.Phase != v1alpha1.RestoreFailed && current.Phase != v1alpha1.RestoreRebuilding && !o.startIsOverdue():
		o.report(request, v1alpha1.RestoreRefused, "EtcdRestore %s is under way: wait for it, or delete it first", current.Name)
	case o.mayStage(request) && o.mayReplace(request):
		record.Restore, record.SparesWorkers = Restore{UID: request.UID}, true
		past := append(o.Record.PastRestores.all(), request.Identity())
		record.PastRestores = Names(strings.Join(past[max(0, len(past)-restoresRemembered):], " "))
		return wait(WaitingForRestore, "Beginning EtcdRestore %s", request.Name)
	}
	return nil
}

// mayStage reports whether a request that has been checked may have its Machine made now, and otherwise says why not.
func (o restore) mayStage(request RestoreRequest) bool {
	switch {
	case o.Now.Sub(request.Checked) > requestFresh:
		o.report(request, v1alpha1.RestoreRefused, "It has expired, %s after its checks: create another if it is still wanted", requestFresh)
	case o.ExternalEtcd:
		o.report(request, v1alpha1.RestoreRefused, "etcd is external, and so its owner's to restore")
	case o.Unmanageable != "":
		o.report(request, v1alpha1.RestoreChecking, "%s", o.Unmanageable)
	default:
		return true
	}
	return false
}

// mayReplace refuses at once a request that could never destroy the old Machines. That spares it a host, and permits nothing yet.
func (o restore) mayReplace(request RestoreRequest) bool {
	unknown, namesUnknown := find(request.GiveUp, func(name string) bool {
		_, exists := o.MachineNamed(name)
		return !exists
	})
	switch {
	case namesUnknown:
		o.report(request, v1alpha1.RestoreRefused, "spec.giveUp: the control plane has no Machine %q: kubectl keelson status lists them", unknown)
	case len(request.GiveUp) > 0 && len(request.GiveUp) == len(o.Machines) && request.Stored == "":
		o.report(request, v1alpha1.RestoreRefused, "spec.giveUp: there is no snapshot, so they have the only data: keep one that runs")
	case request.Force:
		return true
	case o.answers():
		o.report(request, v1alpha1.RestoreRefused, hasQuorumRefusal)
	case len(o.Machines) > 0 && !o.Recovery.MembersLocated:
		o.report(request, v1alpha1.RestoreRefused, "No address of etcd's members is known, so nobody can ask them whether they have a quorum: "+
			"make sure that they have none, and create another restore with force")
	default:
		return true
	}
	return false
}

// EtcdPlace tells a cluster's etcd from any other, and says where its members serve.
type EtcdPlace struct {
	ID   uint64 `json:"id,string"`
	URLs Names  `json:"urls"`
}

// keepEtcdPlace leaves a departed member on record until the next one comes, which halves the writes of a rollout.
func (o restore) keepEtcdPlace(place *EtcdPlace) {
	if !o.Etcd.Known || o.EtcdPolicy.Snapshots == nil {
		return
	}
	var urls []string
	for _, member := range o.Etcd.Members {
		urls = append(urls, member.URLs.all()...)
	}
	if place.ID != o.Etcd.ID || slices.ContainsFunc(urls, func(url string) bool { return !slices.Contains(place.URLs.all(), url) }) {
		*place = EtcdPlace{ID: o.Etcd.ID, URLs: Names(strings.Join(urls, " "))}
	}
}
