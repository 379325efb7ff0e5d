package plan

import (
	"slices"

	"github.com/blang/semver/v4"
)

// kubeadmConfig brings kube-system/kubeadm-config in line, unless a Machine of another revision may still read it.
// A change in place gets there only once a node has proven it.
type kubeadmConfig struct{ base }

// SyncKubeadmConfig writes the admitted revision's settings into that ConfigMap.
type SyncKubeadmConfig struct{}

func (SyncKubeadmConfig) assume(o *Observation) { o.KubeadmConfig = ConfigSynced }

func (o kubeadmConfig) step() Step {
	mayRead := func(m Machine) bool { return (o.joining(m) || m.UpdatingInPlace) && !m.MatchesAdmitted }
	if !o.configNeedsSync() || slices.ContainsFunc(o.Machines, mayRead) || o.awaitsFirstUpdate() {
		return nil
	}
	return do(SyncKubeadmConfig{}, ConfigOutOfLine, "Bringing kube-system/kubeadm-config in line with revision %s", o.Admitted.Name)
}

// ConfigState says how kube-system/kubeadm-config compares with the admitted revision.
type ConfigState int

// The values of ConfigState.
const (
	ConfigUnknown ConfigState = iota
	ConfigSynced
	ConfigDrifted
	// ConfigBlank is a ConfigMap with no settings in it, and ConfigMissing one that does not exist.
	ConfigBlank
	ConfigMissing
	ConfigUnreadable
)

// ConfigUsable reports whether kubeadm-config is, or can be made, fit for a join. A blank one is filled in only if
// it was never seen with settings. One that was emptied has lost fields that no spec has, so a person must restore it.
func (o *Observation) ConfigUsable() bool {
	switch o.KubeadmConfig {
	case ConfigMissing, ConfigUnreadable:
		return false
	case ConfigBlank:
		return !o.Record.Origin.Initialized
	case ConfigUnknown, ConfigSynced, ConfigDrifted:
	}
	return true
}

func (o *Observation) configNeedsSync() bool {
	return o.KubeadmConfig == ConfigDrifted || (o.KubeadmConfig == ConfigBlank && o.ConfigUsable())
}

// NeedsKubeadmRights returns the newest Machine's version, and whether its kubeadm's bindings may be missing. Without those a new
// API server may not reach the kubelets, and so not etcd, which is also the only sign once the last old Machine has gone.
func (o *Observation) NeedsKubeadmRights() (semver.Version, bool) {
	byVersion := func(a, b Machine) int { return a.Version.Compare(b.Version) }
	oldest, newest := slices.MinFunc(o.Machines, byVersion).Version, slices.MaxFunc(o.Machines, byVersion).Version
	return newest, !oldest.Equals(newest) || !o.inContact()
}
