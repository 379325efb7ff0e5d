package revision

import (
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// Settings are the fields of a kubeadmConfigSpec that replace no Machine. They are no part of a revision's short name,
// but they wait at the gates like the rest: one changes CoreDNS, and another can name a program for a new Machine to run.

// KnownSettings says which settings a revision has. One that an earlier release stored has none, and one that was
// worked out from a Machine has no dns, since CoreDNS may have moved on since that Machine was made.
type KnownSettings struct {
	// Boot stands for discovery, controlPlaneEndpoint and the health-check timeouts.
	Boot bool `json:"boot,omitempty"`
	DNS  bool `json:"dns,omitempty"`
}

var allSettings = KnownSettings{Boot: true, DNS: true}

func (k KnownSettings) missing() KnownSettings {
	return KnownSettings{Boot: !k.Boot, DNS: !k.DNS}
}

func copySettings(to, from *bootstrapv1.KubeadmConfigSpec, which KnownSettings) {
	if which.DNS {
		to.ClusterConfiguration.DNS = from.ClusterConfiguration.DNS
	}
	if !which.Boot {
		return
	}
	to.ClusterConfiguration.ControlPlaneEndpoint = from.ClusterConfiguration.ControlPlaneEndpoint
	to.JoinConfiguration.Discovery = from.JoinConfiguration.Discovery
	initTimeouts, joinTimeouts := &to.InitConfiguration.Timeouts, &to.JoinConfiguration.Timeouts
	initTimeouts.ControlPlaneComponentHealthCheckSeconds = from.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds
	joinTimeouts.ControlPlaneComponentHealthCheckSeconds = from.JoinConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds
}

// settings returns the canonical form of the revision's settings alone.
func (r Revision) settings() tree {
	var settings bootstrapv1.KubeadmConfigSpec
	copySettings(&settings, &r.KubeadmConfigSpec, allSettings)
	return pruned(&settings)
}

// withSettingsOf returns the revision with another's settings in place of some of its own.
func (r Revision) withSettingsOf(other Revision, which KnownSettings) Revision {
	copySettings(&r.KubeadmConfigSpec, &other.KubeadmConfigSpec, which)
	return r
}

// WithSettingsFilled gives settings to the revisions that an earlier release stored without. That release always followed
// the spec's, so each gets those of the next revision that has any, and the newest those of the spec. It kept dns back
// only while a version waited, and so dns stays unknown across a change of version.
func (h History) WithSettingsFilled(spec Revision) History {
	filled, newer := make(History, len(h)), spec
	for i, stored := range h {
		if stored.Damage == nil && !stored.Known.Boot {
			known := KnownSettings{Boot: true, DNS: newer.Known.DNS && newer.Version == stored.Version}
			stored.Revision = stored.withSettingsOf(newer, known)
			stored.Known = known
		}
		if stored.Damage == nil {
			newer = stored.Revision
		}
		filled[i] = stored
	}
	return filled
}
