package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

const (
	// stagingLimit is how long after its checks a request may still begin to destroy.
	stagingLimit = 2 * time.Hour
	// downloadPatience is what a staged Machine that keeps failing gets beyond the time for a join.
	downloadPatience = 20 * time.Minute
	// receiptFresh is how old a receipt may be and still show that its node is there. The node renews it every five seconds.
	receiptFresh = 20 * time.Second
	// listenFor outlasts an election, in which no member of a healthy etcd names a leader.
	listenFor = 8 * time.Second
	// receiptPoll is the time between two looks at the bucket, which cannot be watched.
	receiptPoll = time.Second
)

// StagedMachine is a Machine that has been made for a request. No other operation sees it, and it serves nobody.
type StagedMachine struct {
	Machine
	// For is the UID of the request.
	For string
	// Receipt is the zero value if its node has left none. Unread says why that is not known.
	Receipt Receipt
	Unread  string
}

// Receipt is what a staged node says of itself, and of the old members, which it asks directly.
type Receipt struct {
	Left bool
	Age  time.Duration
	Node string
	// Built is true once its data directory is ready, with so many Keys at that Revision.
	Built    bool
	Keys     int
	Revision int64
	// Problem says why the last try at that failed. Hopeless is true if the node makes no other.
	Problem  string
	Hopeless bool

	// Witness is a member that has named a leader at any time, and LeaderNow is true if one still does.
	Witness   string
	LeaderNow bool
	Listened  time.Duration
	// Heard is true if any member has answered. Until one has, Unexplained is a member that is silent and is not seen to be down.
	Heard       bool
	Unexplained string

	// Survivor is a member whose data, at SurvivorRevision, is newer than the stored snapshot. SavedAs is the snapshot
	// that the node has made of it, if any. FromSurvivor is true if the data directory has that data.
	Survivor         string
	SurvivorRevision int64
	SavedAs          string
	FromSurvivor     bool
	// Unsaved is a member that answers now with newer data than both the data directory and the store.
	Unsaved string
}

// describe says where a node's data is from, and what a restore from it loses.
func (r Receipt) describe(request RestoreRequest) (source, loses string) {
	size := fmt.Sprintf("%s at etcd revision %d", Count(r.Keys, "key"), r.Revision)
	saved := "has not been saved"
	if r.SavedAs != "" {
		saved = "is saved as snapshot " + r.SavedAs
	}
	switch source = "snapshot " + request.Stored + ": " + size; {
	case r.FromSurvivor && r.Witness != "":
		loses = "every write since that member was copied"
	case r.FromSurvivor:
		loses = "only writes that had not reached that member"
	case r.Survivor != "":
		const format = "every write since %s: the member at %s is %s ahead, and its data %s"
		return source, fmt.Sprintf(format, utc(request.Taken), r.Survivor, Count(int(r.SurvivorRevision-r.Revision), "revision"), saved)
	default:
		return source, "every write since " + utc(request.Taken) + ": no member that answers has newer data"
	}
	return fmt.Sprintf("the etcd member at %s, whose data %s: %s", r.Survivor, saved, size), loses
}

// shortfall returns what keeps a staged Machine from being ready to take over, or nil.
func (m StagedMachine) shortfall() *Wait {
	switch r := m.Receipt; {
	case m.Unread != "":
		return poll(WaitingForRestore, "The receipt of Machine %s cannot be read: %s", m.Name, m.Unread)
	case !r.Left && m.Provisioned.IsZero():
		return poll(WaitingForRestore, "Waiting for a host for Machine %s. If none is spare, a restore needs giveUp", m.Name)
	case !r.Left:
		return poll(WaitingForRestore, "Waiting for Machine %s to boot, and to report through the store, which it must be able to reach", m.Name)
	case r.Problem != "":
		return poll(WaitingForRestore, "Machine %s cannot build its data: %s", m.Name, r.Problem)
	case r.Age > receiptFresh:
		return poll(WaitingForRestore, "Machine %s has stopped reporting: check its host, and that it reaches the store", m.Name)
	case !r.Built:
		return poll(WaitingForRestore, "Waiting for Machine %s to fetch and check the data", m.Name)
	case r.Listened < listenFor:
		return poll(WaitingForRestore, "Machine %s has the data, and is asking the old members whether they have a leader", m.Name)
	}
	return nil
}

func (o *Observation) stagedFor(request RestoreRequest) (StagedMachine, bool) {
	return find(o.Recovery.Staged, func(m StagedMachine) bool { return m.For == request.UID && m.Name == request.Machine })
}

// again has the planner asked again as soon as a receipt may have changed.
func (o restore) again(blocked *Wait) Step { return blocked.until(o.Now.Add(receiptPoll)) }

// overdue says why a request that is still being staged has had its time. It is empty if it has not.
func (o restore) overdue(request RestoreRequest) string {
	staged, exists := o.stagedFor(request)
	deadline, cause := request.Checked.Add(stagingLimit), "It has expired"
	switch r := staged.Receipt; {
	case !exists:
		deadline = latest(request.Checked, o.Resumed).Add(joinPatience)
		cause = "Its Machine cannot be created: the snapshot, the EtcdPolicy or the template may be gone, and the manager's log has the cause"
	case staged.Unread != "" || !r.Left:
		deadline, cause = o.joinDeadline(staged.Machine), staged.shortfall().Message
	case r.Problem != "" || r.Age > receiptFresh:
		deadline, cause = o.joinDeadline(staged.Machine).Add(downloadPatience), staged.shortfall().Message
	}
	if deadline = earlier(deadline, request.Checked.Add(stagingLimit)); o.Now.Before(deadline) {
		return ""
	}
	return fmt.Sprintf("Gave up at %s. %s. Mend the cause, and create another restore", utc(deadline), cause)
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

// CreateStagedMachine creates a Machine that builds etcd's data for a request, and starts nothing until it is given the word.
type CreateStagedMachine struct {
	CreateMachine
	Request string
}

func (a CreateStagedMachine) assume(o *Observation) {
	staged := StagedMachine{For: a.Request, Machine: Machine{Name: a.Machine, Created: o.Now, Provisioned: o.Now, Restored: true}}
	staged.Revision, staged.FailureDomain = o.Admitted.Name, a.FailureDomain
	staged.Receipt = Receipt{Left: true, Node: a.Machine, Built: true, Listened: listenFor}
	o.Recovery.Staged = append(slices.Clone(o.Recovery.Staged), staged)
}

// stage creates a request's Machine, once its name is in the status. A create that lands late is then no second Machine.
func (o restore) stage(request RestoreRequest, phase v1alpha1.RestorePhase) Step {
	_, nameTaken := o.MachineNamed(request.Machine)
	switch _, exists := o.stagedFor(request); {
	case o.Unmanageable != "":
		return o.inPhase(request, phase, poll(WaitingForCluster, "%s", o.Unmanageable))
	case exists:
		return o.inPhase(request, phase, wait(WaitingForDeletion, "Waiting for Machine %s to be deleted, to stage it anew", request.Machine))
	case request.Machine == "" || nameTaken:
		o.report(request, phase, "Choosing a name for the staged Machine").Machine = o.UnusedName
		return poll(WaitingForRestore, "EtcdRestore %s names its Machine", request.Name)
	}
	create := CreateStagedMachine{CreateMachine{request.Machine, o.emptiestDomain()}, request.UID}
	return o.inPhase(request, phase, do(create, Restoring, "Creating Machine %s beside the cluster, to build etcd's data", request.Machine))
}

// discardStaged names the staged Machines that no request waits for. None has ever served, so nothing is lost with them.
func (o restore) discardStaged() {
	for _, m := range o.Recovery.Staged {
		wanted := slices.ContainsFunc(o.Recovery.Requests, func(r RestoreRequest) bool {
			return r.UID == m.For && r.Machine == m.Name && !r.Phase.Final()
		})
		if !wanted && !m.Deleting && o.Recovery.Unreadable == "" {
			o.pass.Discards = append(o.pass.Discards, m.Name)
		}
	}
}
