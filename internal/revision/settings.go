package revision

import (
	"reflect"
	"slices"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// Settings are the fields of a kubeadmConfigSpec that replace no Machine. They are no part of a revision's short name,
// but they wait at the gates like the rest: one changes CoreDNS, and another can name a program for a new Machine to run.

// KnownSettings says which of a revision's settings are certain. One that an earlier release stored has none until they are filled.
type KnownSettings struct {
	// Boot stands for discovery, controlPlaneEndpoint and the health-check timeouts.
	Boot bool `json:"boot,omitempty"`
	// DNS is false for what a Machine was made with, since CoreDNS may have moved on. That is compared like any setting, and never applied.
	DNS bool `json:"dns,omitempty"`
}

var allSettings = KnownSettings{Boot: true, DNS: true}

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

// WithAllSettingsOf returns the revision with another's settings, so that only what replaces a Machine can differ between the two.
func (r Revision) WithAllSettingsOf(other Revision) Revision {
	r.Template, r.TemplateSource = other.Template, other.TemplateSource
	return r.withSettingsOf(other, allSettings)
}

// withSettingsOf returns the revision with another's settings in place of some of its own.
func (r Revision) withSettingsOf(other Revision, which KnownSettings) Revision {
	copySettings(&r.KubeadmConfigSpec, &other.KubeadmConfigSpec, which)
	return r
}

// hasSettingsOf reports whether a revision agrees with another in the settings of which that one is certain.
func (r Revision) hasSettingsOf(other Revision) bool {
	return reflect.DeepEqual(r.withSettingsOf(other, other.Known).settings(), r.settings())
}

// WithSettingsFilled gives settings to the revisions that an earlier release stored without. That release always followed
// the spec's, so each gets those of the next revision that has any, and the newest those of the spec.
func (h History) WithSettingsFilled(spec Revision, machines []Machine) History {
	filled, newer := slices.Clone(h), spec
	for i, stored := range h {
		if stored.Damage == nil {
			newer = stored.filledFrom(newer, machines)
			filled[i].Revision = newer
		}
	}
	return filled
}

// Restorable returns a snapshot's revision as it is to be admitted.
// One with no settings takes none from the spec, since those may not have passed the gates.
func (h History) Restorable(snapshot, admitted Revision) Revision {
	if stored, found := h.Find(snapshot.Name); found && stored.Damage == nil {
		admitted = stored.Revision
	}
	return snapshot.WithDigest().filledFrom(admitted, nil)
}

func (r Revision) filledFrom(newer Revision, machines []Machine) Revision {
	if r.Known.Boot {
		return r
	}
	r = r.withSettingsOf(newer, allSettings)
	// That release kept dns back while a version waited, so the newer revision's may never have been in force.
	r.Known = KnownSettings{Boot: true, DNS: newer.Known.DNS && newer.Version == r.Version}
	for _, m := range machines {
		if !r.Known.DNS && m.Revision() == r.Name && m.Config != nil {
			r.KubeadmConfigSpec.ClusterConfiguration.DNS = m.Config.Spec.ClusterConfiguration.DNS
		}
	}
	return r
}
