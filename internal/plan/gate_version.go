package plan

import (
	"slices"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/versions"
)

func (o *Observation) specVersionGate() *ShutGate { return o.versionGate(o.Spec) }

// versionGate adds what could not be found out to what the version rules refuse. The webhook accepts a version
// with a warning when the cluster does not answer, but here a late answer must not lift a block.
func (o *Observation) versionGate(revision Revision) *ShutGate {
	if shut := o.versionRefusal(revision); shut != nil || !o.changesVersion(revision) {
		return shut
	}
	retry := o.Now.Add(5 * time.Second)
	if o.VersionFactsProblem != "" {
		return &ShutGate{Reason: v1alpha1.VersionSkewReason, Message: o.VersionFactsProblem, Until: retry}
	}
	if doubt := versions.Doubt(versions.MinorOf(revision.Version), o.VersionFacts); doubt != "" {
		return &ShutGate{Reason: v1alpha1.VersionBlockedReason, Message: doubt, Until: retry}
	}
	return nil
}

func (o *Observation) changesVersion(revision Revision) bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Version.Equals(revision.Version) })
}

func (o *Observation) versionRefusal(revision Revision) *ShutGate {
	if !o.changesVersion(revision) {
		return nil
	}
	verdict := versions.Judge(revision.Version, o.VersionFacts)
	if verdict.Refusal == versions.None {
		return nil
	}
	reason := v1alpha1.VersionSkewReason
	if verdict.Refusal == versions.Blocked {
		reason = v1alpha1.VersionBlockedReason
	}
	// The facts behind a verdict include workers and the cluster's own API, which are not watched.
	return &ShutGate{Reason: reason, Message: verdict.Message, Until: o.Now.Add(time.Minute)}
}

// keepEtcdVersion goes by the members alone, since a patch or a vendor's image can give them another etcd than the spec's.
// It keeps the last answer for as long as one of them gives none.
func (o *Observation) keepEtcdVersion(p *pass) {
	var reported []semver.Version
	for _, member := range o.Etcd.Members {
		version, err := semver.Parse(member.Version)
		if err != nil {
			return
		}
		// The rest is the workload cluster's own text, of any length.
		reported = append(reported, semver.Version{Major: version.Major, Minor: version.Minor, Patch: version.Patch})
	}
	if len(reported) > 0 {
		p.Record.EtcdVersion = slices.MinFunc(reported, semver.Version.Compare).String()
	}
}
