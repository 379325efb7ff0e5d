package plan

import (
	"slices"
	"strings"
)

// A Node can be Ready, with a sound control plane, and still be no successor: its kube-vip may crash, or its join may have
// ended early. But a fault that the old Machines share must block no fix, so a Machine is measured by the one that it outlives.

// ComparesNodes reports whether the observer is to find out what each Machine Lacks.
func (o *Observation) ComparesNodes() bool {
	return len(o.Machines) > 1 && o.countDue() > 0
}

// regression returns what a Machine lacks, and an older one has.
func regression(m, older Machine) []string {
	if olderFirst(older, m) >= 0 {
		return nil
	}
	lost := filter(m.Lacks, func(lack string) bool { return !slices.Contains(older.Lacks, lack) })
	// Beside a Machine of the same revision, and with nothing else amiss, it was the Node's owner who took the taint off.
	if m.Untainted && !older.Untainted && (len(lost) > 0 || m.Revision != older.Revision) {
		lost = append(lost, "the taint node-role.kubernetes.io/control-plane (nodeRegistration.taints: [] does without)")
	}
	return lost
}

// regressed reports whether a Machine lacks something that a working, older one has.
func (o *Observation) regressed(m Machine) bool {
	return slices.ContainsFunc(o.Machines, func(older Machine) bool { return !o.faulty(older) && len(regression(m, older)) > 0 })
}

// awaitParity returns the wait for a Machine to have all that the leaving one has, or nil.
func (o *Observation) awaitParity(m Machine, leavingName string) *Wait {
	leaving, found := o.MachineNamed(leavingName)
	lost := regression(m, leaving)
	if !found || len(lost) == 0 {
		return nil
	}
	// Only kubeadm's own Pods are watched.
	return poll(WaitingForReadiness, "Machine %s stays for now, because the Node of Machine %s lacks %s",
		leaving.Name, m.Name, strings.Join(lost, ", and "))
}
