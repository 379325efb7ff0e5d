package versions

import (
	"slices"

	"github.com/blang/semver/v4"
)

// Role says whether a cluster runs Cluster API.
type Role int

const (
	// Workload is a cluster that manages none, or one whose role does not bear on the target.
	Workload Role = iota
	// SelfHosted is the management cluster that holds its own Cluster object.
	SelfHosted
	// Management is any other cluster that has Cluster API's Cluster CRD.
	Management
	// Unknown is a cluster that did not answer.
	Unknown
)

// Worker is a worker Machine, or a group of them, and the kubelet version that it runs or asks for.
type Worker struct {
	Kind, Name string
	Version    semver.Version
	// FollowsTopology is set when a ClusterClass upgrade moves this worker along with the control plane.
	FollowsTopology bool
}

// Facts is what is known of a cluster when a version is judged. The zero value allows everything.
type Facts struct {
	// Running has the version of each control-plane Machine that has joined, deleting ones included.
	Running []semver.Version
	Workers []Worker
	Role    Role
	// ClusterAPI is the release that a management cluster runs, or zero where that is not known.
	ClusterAPI semver.Version
	// Blocked is the value of --blocked-management-versions.
	Blocked Ranges
	// Allowed has the minors that allow-version annotations name.
	Allowed []Minor
}

// Runs reports whether a control-plane Machine of this minor has joined.
func (f Facts) Runs(minor Minor) bool {
	return slices.ContainsFunc(f.Running, func(v semver.Version) bool { return MinorOf(v) == minor })
}

func (f Facts) allows(minor Minor) bool {
	return slices.Contains(f.Allowed, minor)
}
