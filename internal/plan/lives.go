package plan

import (
	"cmp"
	"slices"
	"time"
)

// Life is one of the clusters that have had a namespace and name, and have left snapshots. Each has a directory of its own.
type Life struct {
	ID string
	// Snapshot names the newest. Taken, EtcdRevision and Origin are from its manifest, and unset if that cannot be read.
	Snapshot     string
	Taken        time.Time
	EtcdRevision int64
	Origin       LifeOrigin
	// Deleted is true if its Cluster was deleted on purpose, and it has taken no snapshot since.
	Deleted bool
	// RestoredAs is the life that it has been brought back as since that deletion, if any.
	RestoredAs string
	// FitsKeys is false if the Cluster that asks has a key which this life had not. GivenUp is true if its owner has let this life go.
	FitsKeys, GivenUp bool
}

// LifeOrigin is the life from whose snapshot a new Cluster was restored. Nobody can tell then whether that life has ended, as after a
// disaster, or goes on, as in a drill. So the new Cluster begins a life of its own, and only reads the snapshots of its origin.
type LifeOrigin struct {
	ID string `json:"id"`
	// Until is when the origin's newest snapshot had been taken, as the new life began to run. Before that it is zero.
	Until time.Time `json:"until"`
}

// Precedes reports whether a snapshot of the origin's belongs to the new life's past.
func (o LifeOrigin) Precedes(taken time.Time) bool { return o.Until.IsZero() || !taken.After(o.Until) }

// isCopyOf reports whether a life was restored from another, which has gone on.
func (life Life) isCopyOf(other Life) bool {
	return life.Origin.ID == other.ID && !life.Origin.Precedes(other.Taken)
}

// Lives are those of one namespace and name.
type Lives []Life

// ranked puts the newest first. A copy whose original has gone on comes after all the others.
func (l Lives) ranked() Lives {
	isCopy := func(life Life) bool { return slices.ContainsFunc(l, life.isCopyOf) }
	newestFirst := slices.SortedStableFunc(slices.Values(l), func(a, b Life) int { return b.Taken.Compare(a.Taken) })
	return append(filter(newestFirst, func(life Life) bool { return !isCopy(life) }), filter(newestFirst, isCopy)...)
}

func (l Lives) first(wanted func(Life) bool) Life {
	if found := filter(l.ranked(), wanted); len(found) > 0 {
		return found[0]
	}
	return Life{}
}

// Find returns the life with an ID. The zero value is none, here as in the other methods.
func (l Lives) Find(id string) Life { return l.first(func(life Life) bool { return life.ID == id }) }

// isOver is false for a life that is deleted but has been restored, until its successor has a snapshot to stand in its place.
func (l Lives) isOver(life Life) bool {
	return life.Deleted && (life.RestoredAs == "" || l.Find(life.RestoredAs).ID != "")
}

func (life Life) fits() bool { return life.FitsKeys && !life.GivenUp }

// Guess returns the life that a Cluster with no identity most likely is, or is meant to be.
// One that has yet to run falls back on a life that was deleted, so that this can be restored.
func (l Lives) Guess(hasRun bool) Life {
	lasting := l.first(func(life Life) bool { return life.fits() && !l.isOver(life) })
	if lasting.ID != "" || hasRun {
		return lasting
	}
	return l.first(Life.fits)
}

// Rivals returns the lives that "the latest snapshot" could mean as well as the one that was guessed.
func (l Lives) Rivals(guessed Life) Lives {
	return filter(l.ranked(), func(life Life) bool {
		return life.ID != guessed.ID && life.fits() && (!l.isOver(life) || life.Taken.After(guessed.Taken) || guessed.isCopyOf(life))
	})
}

// Predecessor returns the life that a new, empty cluster would take the place of. To give up one life is to give up the older ones too.
func (l Lives) Predecessor() Life {
	givenUp := l.first(func(life Life) bool { return life.GivenUp && !l.isOver(life) })
	return l.first(func(life Life) bool { return !l.isOver(life) && (givenUp.ID == "" || life.Taken.After(givenUp.Taken)) })
}

// mostWritesSinceSnapshot tells a cluster's own progress from a restore, which moves etcd's revision to the clock's microseconds.
// So two restores are told apart once 100 seconds lie between them.
const mostWritesSinceSnapshot = 100_000_000

// ContinuedAt picks among the lives that have a running cluster's data, given the revision that its etcd has reached.
// The cluster's own is the one that is nearest behind it. If a restore lies between them, that may be another cluster's:
// isOwn is then false, and the life is only the likeliest origin.
func (l Lives) ContinuedAt(etcdRevision int64) (_ Life, isOwn bool) {
	justBehind := filter(l, func(life Life) bool {
		return life.EtcdRevision <= etcdRevision && etcdRevision-life.EtcdRevision < mostWritesSinceSnapshot
	})
	if len(justBehind) == 0 {
		return l.first(func(Life) bool { return true }), false
	}
	return slices.MaxFunc(justBehind, func(a, b Life) int { return cmp.Compare(a.EtcdRevision, b.EtcdRevision) }), true
}
