package fleet

import (
	"time"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/types"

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
	// Unwatched is as in plan.Peer.
	Unwatched bool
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
	// Version and SettledSince are as in plan.StageMember.
	Version      semver.Version
	SettledSince time.Time
}

// Trouble is what keeps a Member from promoting a revision. A greater one is more urgent.
type Trouble uint8

// The values of Trouble.
const (
	NoTrouble Trouble = iota
	Unseen
	Pending
	Queued
	Rolling
	Refused
	Paused
	Unavailable
	Stalled
)

// String is the end of a sentence about the Member. The passing troubles are in the past tense, since a later stage
// is not woken each time that one Member hands over to the next.
func (t Trouble) String() string {
	return [...]string{
		NoTrouble:   "",
		Unseen:      "was last seen with a change that its controller had yet to see",
		Pending:     "has a change that waits",
		Queued:      "was last seen waiting for a slot",
		Rolling:     "was last seen rolling out",
		Refused:     "has a topology that Cluster API fails to apply",
		Paused:      "is paused",
		Unavailable: "is not available",
		Stalled:     "has a stalled rollout",
	}[t]
}

func (t Trouble) passes() bool { return t == Unseen || t == Queued || t == Rolling }

// same may take equal times in different zones for different, which only costs an update.
func (m *Member) same(other *Member) bool {
	a, b := m.Stage, other.Stage
	return m.Slot == other.Slot && m.AwaitsStage == other.AwaitsStage && m.Subject.Equal(other.Subject) &&
		a.Counts == b.Counts && a.Trouble == b.Trouble && a.Version.Equals(b.Version) && a.SettledSince.Equal(b.SettledSince)
}
