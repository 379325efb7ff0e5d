package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// resize adds or removes one Machine. It is called only when none is deleting.
// A replacement is a step away from the replica count and a step back, so only the step away can be held.
func (s Snapshot) resize(held *Hold) *Step {
	if len(s.Machines) > s.Replicas {
		return s.shrink()
	}
	mayReplace := held == nil && s.countDue() > 0
	var retireAt time.Time
	if mayReplace {
		// A broken Machine blocks every join, so waiting for a surge would deadlock the very edit that fixes it.
		victim := s.victim()
		var broken bool
		if broken, retireAt = s.broken(victim); broken {
			if s.canSucceed(victim) {
				return beginning(cmp.Or(s.unsteady(victim), s.create(RollingOut, "to replace Machine "+victim.Name)))
			}
			step := s.retire(victim)
			if step.Action != Wait {
				return beginning(step)
			}
			retireAt = step.Until
		}
	}
	var step *Step
	switch {
	case s.owesReplacement():
		step = cmp.Or(s.cannotRepair(), s.create(Remediating, "to replace Machine "+s.Record.Remediation.Machine))
	case len(s.Machines) < s.Replicas:
		step = cmp.Or(s.unsteady(Machine{}), s.create(ScalingUp, fmt.Sprintf("there are %d of %d", len(s.Machines), s.Replicas)))
	case mayReplace:
		step = beginning(s.replace(s.victim()))
	default:
		step = s.rest()
	}
	return step.until(s.earliest(step.Until, retireAt))
}

func beginning(step *Step) *Step {
	step.begins = step.Action != Wait
	return step
}

func (s Snapshot) replace(victim Machine) *Step {
	if blocked := s.unsteady(Machine{}); blocked != nil {
		return blocked
	}
	// Fewer than three cannot spare one, whatever maxSurge says.
	if s.MaxSurge == 0 && s.Replicas >= 3 {
		return s.retire(victim)
	}
	if s.MaxSurge == 0 {
		return wait(WaitingForQuorum, "maxSurge 0 needs at least 3 replicas: scale up, or set spec.rollout.strategy.rollingUpdate.maxSurge to 1")
	}
	return cmp.Or(s.unproven(victim.Name, victim.NodeReady != Unhealthy), s.create(RollingOut, "to replace Machine "+victim.Name))
}

func (s Snapshot) shrink() *Step {
	victim := s.victim()
	if s.fault(victim) != nil && s.joining(victim) {
		if broken, from := s.broken(victim); !broken {
			return s.fault(victim).until(from)
		}
	}
	if s.countDue() > 0 {
		return s.retire(victim)
	}
	because := fmt.Sprintf("there are %d of %d", len(s.Machines), s.Replicas)
	return cmp.Or(s.cannotLose(victim), s.delete(victim, ScalingDown, because))
}

// retire deletes a Machine in a rollout.
func (s Snapshot) retire(victim Machine) *Step {
	if blocked := s.cannotLose(victim); blocked != nil {
		return blocked
	}
	// Never take a Machine away unless another can be built in its place.
	if blocked := s.cannotBuild(); blocked != nil && len(s.Machines) <= s.Replicas {
		return blocked
	}
	hasReadyNode := victim.Node != "" && victim.NodeReady != Unhealthy
	if broken, from := s.broken(victim); !broken || hasReadyNode {
		if blocked := s.unproven(victim.Name, hasReadyNode); blocked != nil {
			return blocked.until(s.earliest(blocked.Until, from))
		}
	}
	step := s.delete(victim, RollingOut, s.whyDue(victim))
	step.NeedsSuccessor = step.Action == DeleteMachine && len(s.Machines) <= s.Replicas
	return step
}

func (s Snapshot) cannotLose(victim Machine) *Step {
	return cmp.Or(s.awaitingTopology(), s.unsteady(victim), s.cannotSpare(victim))
}

// delete deletes a Machine, after moving etcd's leadership away so that its drain does not slow every write.
func (s Snapshot) delete(m Machine, reason Reason, because string) *Step {
	if !m.Hooked {
		return poll(WaitingForDeletion, "Waiting for Machine %s to get its pre-terminate hook before it is deleted", m.Name)
	}
	if member, ok := s.Etcd.MemberOn(m.Node); ok && s.Etcd.survivesRemoving(member.ID) {
		if step := s.handOver(member, reason); step != nil {
			return step
		}
	}
	step := act(DeleteMachine, reason, fmt.Sprintf("Deleting Machine %s: %s", m.Name, because))
	step.Machine = m.Name
	return step
}

// create adds a Machine by kubeadm join, or waits for what that needs. The caller answers for the cluster's health.
func (s Snapshot) create(reason Reason, because string) *Step {
	if blocked := s.cannotBuild(); blocked != nil {
		return blocked
	}
	if s.KubeadmConfig != ConfigSynced {
		return poll(WaitingForKubeadmConfig, "Waiting for kube-system/kubeadm-config: see the KubeadmConfigSynced condition")
	}
	step := act(CreateMachine, reason, fmt.Sprintf("Creating a Machine at revision %s: %s", s.Admitted.Name, because))
	step.FailureDomain = s.emptiestDomain()
	return step
}

func (s Snapshot) cannotBuild() *Step {
	switch {
	case len(s.MissingCertificates) > 0:
		return poll(WaitingForCertificates, "Waiting for Secret %s: a certificate authority in use is never made anew, so restore it", strings.Join(s.MissingCertificates, ", "))
	case s.Admitted.Unbuildable != "":
		return poll(WaitingForTemplate, "No Machine can be created: %s", s.Admitted.Unbuildable)
	case s.Initialized && s.KubeadmConfig == ConfigUnreadable:
		return poll(WaitingForKubeadmConfig, "Waiting for kube-system/kubeadm-config: see the KubeadmConfigSynced condition")
	case len(s.Machines) == 0:
		return nil
	}
	if hold := s.unstartedVersionHold(); hold != nil {
		return poll(WaitingForTemplate, "No Machine can be created: %s", hold.Message)
	}
	return s.awaitingTopology()
}

func (s Snapshot) awaitingTopology() *Step {
	if s.TopologyVersion == "" {
		return nil
	}
	return wait(WaitingForTopology, "Waiting for version %s to arrive from the Cluster's topology", s.TopologyVersion)
}

// rest is the step of a control plane that has its replicas and may replace none.
func (s Snapshot) rest() *Step {
	if blocked := s.unsteady(Machine{}); blocked != nil {
		return blocked
	}
	if last := s.Record.Replacement; last != (Replacement{}) {
		if blocked := s.unproven("", last.NodesReady); blocked != nil {
			return blocked
		}
	}
	// Add-ons must not lead the oldest API server.
	if slices.ContainsFunc(s.Machines, func(m Machine) bool { return !m.Version.Equals(s.Admitted.Version) }) {
		return wait(Settled, "Add-ons stay as they are until every Machine runs v%s", s.Admitted.Version)
	}
	return act(UpdateAddons, Settled, "No Machine is being replaced")
}
