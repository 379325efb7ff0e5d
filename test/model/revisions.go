package model

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/plan"
)

// revision is one of the specs that an owner can write.
type revision uint8

const (
	original revision = iota
	reconfigured
	upgraded
	reconfiguredAndUpgraded
	upgradedTwice
	patched
	upgradedAndPatched
	// Machines of the last three never work.
	neverJoins
	neverReady
	crashesPod
)

var revisionNames = [...]string{
	"original", "reconfigured", "upgraded", "reconfigured-and-upgraded", "upgraded-twice", "patched", "upgraded-and-patched",
	"never-joins", "never-ready", "crashes-pod",
}

func (r revision) String() string { return revisionNames[r] }

func revisionOf(name string) (revision, bool) {
	i := slices.Index(revisionNames[:], name)
	return revision(max(0, i)), i >= 0
}

var minorsAhead = [len(revisionNames)]uint64{upgraded: 1, reconfiguredAndUpgraded: 1, upgradedTwice: 2, upgradedAndPatched: 1}

func (r revision) minor() uint64 { return 33 + minorsAhead[r] }

var patches = [len(revisionNames)]uint64{patched: 1, upgradedAndPatched: 1}

// release puts the versions in order.
func (r revision) release() uint64 { return 10*r.minor() + patches[r] }

var defects = [len(revisionNames)]ailment{neverJoins: joinFailed, neverReady: nodeNotReady, crashesPod: podDown}

func (r revision) defect() ailment { return defects[r] }

func (r revision) version() semver.Version {
	return semver.Version{Major: 1, Minor: r.minor(), Patch: patches[r]}
}

// revisionSet has a bit for each revision.
type revisionSet uint16

func (s revisionSet) has(r revision) bool { return s&(1<<r) != 0 }

func (s *revisionSet) add(r revision) { *s |= 1 << r }

func only(r revision) revisionSet { return 1 << r }

// approval returns the approval of the set's one revision, or none.
func (s revisionSet) approval() plan.Approval {
	if s == 0 {
		return plan.Approval{}
	}
	return plan.Approval{Revision: revision(bits.TrailingZeros16(uint16(s))).String()}
}

// history is the order of the revision Secrets, the most recently admitted first.
type history struct {
	order  [len(revisionNames)]revision
	length uint8
}

func (h history) all() iter.Seq[revision] { return slices.Values(h.order[:h.length]) }

func (h history) endsWith(r revision) bool { return h.length > 0 && h.order[0] == r }

// save makes a revision the most recently admitted.
func (h *history) save(r revision) {
	place := slices.Index(h.order[:h.length], r)
	if place < 0 {
		place = int(h.length)
		h.length++
	}
	copy(h.order[1:], h.order[:place])
	h.order[0] = r
}

func (w *world) planned(r revision) plan.Revision {
	planned := plan.Revision{Name: r.String(), Version: r.version(), CertificateValidity: 365 * day}
	if w.noTemplate.has(r) {
		planned.Unbuildable = "its template is missing"
	}
	return planned
}

// inUse reports whether a Machine was built from a revision.
func (w *world) inUse(r revision) bool {
	return w.has(func(m machine) bool { return m.exists() && m.revision == r })
}

// canBuild reports whether the create of a Machine would succeed, and the Machine get its certificates.
func (w *world) canBuild(r revision) bool {
	return !w.noTemplate.has(r) && !w.refused.has(r) && !w.noCA
}
