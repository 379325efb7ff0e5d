package plan

import (
	"slices"
	"time"
)

// lateWrite is how long a write that got no reply may still land: the API server's request timeout, and a margin.
const lateWrite = time.Minute + 5*time.Second

// CreateMachine creates a Machine that runs kubeadm join. guardCreation gives it its name.
type CreateMachine struct{ Machine, FailureDomain string }

func (a CreateMachine) assume(o *Observation) { o.assumeJoined(a) }

// CreateInitMachine creates the Machine that runs kubeadm init.
type CreateInitMachine CreateMachine

func (a CreateInitMachine) assume(o *Observation) { o.assumeFounded(CreateMachine(a)) }

// DiscardMachine deletes the InfraMachine and KubeadmConfig of a create that was given up, and then stores a record without it.
type DiscardMachine struct {
	Abandoned NextMachine
	Then      UpdateRecord
}

func (a DiscardMachine) assume(o *Observation) { a.Then.assume(o) }

// create adds a Machine by kubeadm join, or waits for what a join needs. The caller answers for the cluster's health.
func (o *Observation) create(reason Reason, because string) Step {
	if blocked := o.cannotBuild(); blocked != nil {
		return blocked
	}
	if o.KubeadmConfig != ConfigSynced {
		return awaitKubeadmConfig()
	}
	// The bootstrap provider goes by the Cluster alone. Its status comes back later than the control plane's, as after a move.
	if !o.Past.ClusterInitialized {
		return poll(WaitingForCluster, "Waiting for Cluster API to mark the Cluster as initialized, or a new Machine would run kubeadm init")
	}
	return do(CreateMachine{FailureDomain: o.emptiestDomain()}, reason, "Creating a Machine at revision %s: %s", o.Admitted.Name, because)
}

func awaitKubeadmConfig() *Wait {
	return poll(WaitingForKubeadmConfig, "Waiting for kube-system/kubeadm-config: see the KubeadmConfigSynced condition")
}

// cannotBuild returns what keeps any Machine from being made at the admitted revision, or nil.
func (o *Observation) cannotBuild() *Wait {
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
		if shut := o.versionGate(o.Admitted); shut != nil {
			return poll(WaitingForTemplate, "No Machine can be created: %s", shut.Message)
		}
	}
	return o.awaitingTopology()
}

func (o *Observation) awaitingTopology() *Wait {
	if blocked := o.awaitWithdrawal(); blocked != nil && sameVersion(o.Admitted.Version, o.Spec.Version) {
		return blocked
	}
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
func (o *Observation) guardCreation(step Step, record *Record) Step {
	next := &record.NextMachine
	wanted := o.nextMachineFor(step.Action())
	machine, exists := o.MachineNamed(next.Name)
	mayStillLand := next.Name != "" && !exists && !o.NextMachineNameTaken
	reason := step.Why().Reason

	switch {
	case !mayStillLand && wanted != nil:
		*next = *wanted
	case !mayStillLand:
		// Forgetting the name any sooner would cost a write for each Machine of a rollout.
		if !exists || machine.Deleting || reason == Settled {
			*next = NextMachine{}
		}
	case wanted != nil && o.servesFor(*next, *wanted):
		next.Abandoned = time.Time{}
		step.(*Do).What = next.create()
	case step.Action() != nil || reason == Settled:
		return o.abandon(record)
	}
	return step
}

// nextMachineFor returns what to put on record before an action is taken, or nil if the action creates no Machine.
func (o *Observation) nextMachineFor(action Action) *NextMachine {
	next := NextMachine{Name: o.UnusedName, Revision: o.Admitted.Name, InfrastructureKind: o.Admitted.InfrastructureKind}
	switch create := action.(type) {
	case CreateMachine:
		next.FailureDomain = create.FailureDomain
	case CreateInitMachine:
		next.FailureDomain, next.Init = create.FailureDomain, true
	default:
		return nil
	}
	return new(next)
}

// servesFor reports whether the create that is on record will do for the one that is wanted now.
func (o *Observation) servesFor(recorded, wanted NextMachine) bool {
	domainOffered := recorded.FailureDomain == wanted.FailureDomain || slices.Contains(o.FailureDomains, recorded.FailureDomain)
	return recorded.Revision == wanted.Revision && recorded.Init == wanted.Init && domainOffered
}

func (n NextMachine) create() Action {
	if n.Init {
		return CreateInitMachine{n.Name, n.FailureDomain}
	}
	return CreateMachine{n.Name, n.FailureDomain}
}

// abandon gives up the create that is on record.
func (o *Observation) abandon(record *Record) Step {
	next := &record.NextMachine
	// A time far ahead can only come from a clock that was wrong.
	if next.Abandoned.IsZero() || next.Abandoned.After(o.Now.Add(lateWrite)) {
		next.Abandoned = o.second()
	}
	if lastChance := next.Abandoned.Add(lateWrite); o.Now.Before(lastChance) {
		const format = "Machine %s is no longer wanted: waiting until %s, in case a request to create it is still on its way"
		return wait(WaitingForLateCreate, format, next.Name, utc(lastChance)).until(lastChance)
	}
	discard := DiscardMachine{Abandoned: *next, Then: UpdateRecord{Record: o.Record}}
	discard.Then.Record.NextMachine = NextMachine{}
	return do(discard, CreateAbandoned, "Deleting what was made for Machine %s, which was never created", next.Name)
}
