package plan

import (
	"slices"
	"time"
)

// lateWrite is how long a write that got no reply may still land: the API server's request timeout, and a margin.
const lateWrite = time.Minute + 5*time.Second

// create adds a Machine by kubeadm join, or waits for what a join needs. The caller answers for the cluster's health.
func (o *Observation) create(reason Reason, because string) *Step {
	if blocked := o.cannotBuild(); blocked != nil {
		return blocked
	}
	if o.KubeadmConfig != ConfigSynced {
		return awaitKubeadmConfig()
	}
	step := act(CreateMachine, reason, "Creating a Machine at revision "+o.Admitted.Name+": "+because)
	step.FailureDomain = o.emptiestDomain()
	return step
}

func awaitKubeadmConfig() *Step {
	return poll(WaitingForKubeadmConfig, "Waiting for kube-system/kubeadm-config: see the KubeadmConfigSynced condition")
}

// cannotBuild returns what keeps any Machine from being made at the admitted revision, or nil.
func (o *Observation) cannotBuild() *Step {
	if blocked := o.lacksCertificates(); blocked != nil {
		return blocked
	}
	switch {
	case o.Admitted.Unbuildable != "":
		return poll(WaitingForTemplate, "No Machine can be created: %s", o.Admitted.Unbuildable)
	case len(o.Admitted.LostSecrets) > 0:
		return o.awaitSecrets()
	case o.Initialized() && !o.ConfigUsable():
		return awaitKubeadmConfig()
	case len(o.Machines) == 0:
		return nil
	}
	if o.admittedVersionUnstarted() {
		if hold := o.versionHold(o.Admitted); hold != nil {
			return poll(WaitingForTemplate, "No Machine can be created: %s", hold.Message)
		}
	}
	return o.awaitingTopology()
}

func (o *Observation) awaitingTopology() *Step {
	if o.TopologyVersion == "" {
		return nil
	}
	return wait(WaitingForTopology, "Waiting for version %s to arrive from the Cluster's topology", o.TopologyVersion)
}

// guardCreation makes sure that a create which gets no reply, and lands later, is never one Machine too many.
//
// A Machine's name is stored before the first try, and every further try uses that name. While the Machine has yet to
// appear, no other change is made. If the create is no longer wanted, the planner waits until no try can land any
// more, and then has the InfraMachine and KubeadmConfig deleted, which would otherwise stay for ever.
func (o *Observation) guardCreation(step *Step, record *Record) *Step {
	next := &record.NextMachine
	machine, exists := find(o.Machines, func(m Machine) bool { return m.Name == next.Name })
	creates, first := step.Action == CreateMachine || step.Action == CreateInitMachine, step.Action == CreateInitMachine

	if next.Name == "" || exists || o.NextMachineNameTaken {
		switch {
		case creates:
			*next = NextMachine{Name: o.UnusedName, Revision: o.Admitted.Name, Init: first, FailureDomain: step.FailureDomain, InfrastructureKind: o.Admitted.InfrastructureKind}
		case !exists || machine.Deleting || step.Reason == Settled:
			// Forgetting the name any sooner would cost a write for each Machine of a rollout.
			*next = NextMachine{}
		}
		return step
	}

	domainOffered := next.FailureDomain == step.FailureDomain || slices.Contains(o.FailureDomains, next.FailureDomain)
	switch lastChance := next.Abandoned.Add(lateWrite); {
	case creates && next.Revision == o.Admitted.Name && next.Init == first && domainOffered:
		next.Abandoned = time.Time{}
		step.Machine, step.FailureDomain = next.Name, next.FailureDomain
		return step
	case step.Action == Wait && step.Reason != Settled:
		return step
	case next.Abandoned.IsZero() || next.Abandoned.After(o.Now.Add(lateWrite)):
		next.Abandoned = o.second()
	case !o.Now.Before(lastChance):
		discard := act(DiscardMachine, CreateAbandoned, "Deleting what was made for Machine "+next.Name+", which was never created")
		discard.Machine = next.Name
		return discard
	}
	lastChance := next.Abandoned.Add(lateWrite)
	return wait(WaitingForLateCreate, "Machine %s is no longer wanted: waiting until %s, in case a request to create it is still on its way", next.Name, utc(lastChance)).until(lastChance)
}
