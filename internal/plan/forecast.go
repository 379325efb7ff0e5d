package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

// Forecast is what the planner would do about a spec if nothing failed and nothing else changed.
type Forecast struct {
	// Deletes names the existing Machines that would go, in order, once every gate is open. Creates counts the new ones.
	Deletes []string
	Creates int
	// Updates names those that would be updated in place, in order. ReplacedFor says why any go, though a policy asks for that.
	Updates, ReplacedFor []string
	// Held is what keeps the first of them from going now. It is the first of Gates, which lists every gate that is shut.
	Held  *ShutGate
	Gates []ShutGate
	// Machines judges the existing Machines, as of NotBefore if that is set.
	Machines []Verdict
	// NotBefore is set when the only cause is a rollout.after that has yet to come.
	NotBefore time.Time
	// Waiting says what the control plane has to wait for in any case, such as a Machine's health.
	Waiting string
}

// Assumptions are what a forecast is to take for granted, against what was observed.
type Assumptions struct {
	// TopologyHandedDown takes the control plane to have caught up with its Cluster's topology.
	TopologyHandedDown bool
	// ClusterReady looks past a Cluster that is not ready, which delays a rollout but does not call it off.
	ClusterReady bool
	// NotSelfHosted takes a cluster that could not be asked to be a workload cluster, so that no blocked version applies to it.
	NotSelfHosted bool
	// FleetReadable and EtcdPolicyReadable take a read that failed to be the observer's own trouble, and not the controller's.
	FleetReadable, EtcdPolicyReadable bool
	// Approved and Expedited take the spec's revision to have got that annotation just now.
	Approved, Expedited bool
}

// apply leaves out ClusterReady, because Predict still reports what it looks past.
func (assume Assumptions) apply(o *Observation) {
	if assume.TopologyHandedDown {
		o.TopologyVersion = ""
	}
	if assume.NotSelfHosted && o.VersionFacts.Role == versions.Unknown {
		o.VersionFacts.Role = versions.Workload
	}
	if assume.FleetReadable {
		o.Fleet.Unreadable = ""
	}
	if assume.EtcdPolicyReadable {
		o.EtcdPolicyUnreadable = ""
	}
	given := Approval{Revision: o.Spec.Name, Digest: o.Spec.Digest, Given: o.Now}
	if assume.Approved {
		o.Approved = given
	}
	if assume.Expedited {
		o.Expedited = given
	}
}

// WithoutKeelson returns what Cluster API's own controller would go by: no revisions, holds or policies, and its own account of
// how each Machine, by name, differs from the spec.
func (o *Observation) WithoutKeelson(differences map[string][]string) Observation {
	u := *o
	u.Admitted, u.Fallback, u.Changes = o.Spec, Revision{}, nil
	u.Holds, u.Fleet, u.VersionFacts, u.LastOutage, u.EtcdPolicy = nil, Fleet{}, versions.Facts{}, Outage{}, policy.Etcd{}
	u.Record = Record{Origin: o.Record.Origin, Admitted: o.Spec.Name, Remediation: o.Record.Remediation}
	u.Topology, u.Deployments.All = Topology{}, slices.Clone(o.Deployments.All)
	for i := range u.Deployments.All {
		u.Deployments.All[i].Release = Release{}
	}
	u.Machines = slices.Clone(o.Machines)
	for i, m := range u.Machines {
		matches := len(differences[m.Name]) == 0
		u.Machines[i].MatchesSpec, u.Machines[i].MatchesAdmitted = matches, matches
	}
	return u
}

// Predict runs the planner to the end in a world where every step succeeds. Health that was not observed is taken as good.
func Predict(o Observation, assume Assumptions) Forecast {
	// Putting a Secret back, or taking back a skip, takes a moment and changes nothing about a rollout.
	o.Spec.LostSecrets, o.Admitted.LostSecrets, o.MachineSets = nil, nil, MachineSets{}
	// So does the wait for a topology to come to rest.
	o.Topology = Topology{}
	unready := o.Unmanageable
	if assume.ClusterReady {
		o.Unmanageable = ""
	}
	assume.apply(&o)
	var f Forecast
	switch {
	case o.Deleting || o.Unmanageable != "":
		return Forecast{Machines: o.Verdicts(), Waiting: Next(o).Why().Message}
	case len(o.Machines) == 0:
		// This is the first real step, past any bookkeeping.
		step := cmp.Or(authorities{base{&o}}.step(), arrival{base{&o}}.step(), o.work(true))
		return Forecast{Waiting: cmp.Or(unready, step.Why().Message)}
	case o.withSpecAdmitted().countDue() == 0 && o.RolloutAfter.After(o.Now):
		f.NotBefore, o.Now = o.RolloutAfter, o.RolloutAfter
	}
	f.Machines = o.Verdicts()

	// A restore or a move delays a rollout, but changes nothing about it.
	arrived := &pass{Decision: Decision{Record: o.Record}}
	o.keepPolicies(arrived)
	arrival{base{&o}}.keep(arrived)
	o.Record = arrived.Record
	outage := o.reportedOutage()
	if o.neverWorked() {
		// No policy holds it, though one would once it is taken to be well.
		o.Fleet = Fleet{}
	}
	if !o.inContact() {
		o = o.healed()
	}

	d := o.firstRealDecision()
	f.Held, f.Gates = d.Held, d.Gates
	if d.Waits() && (d.Held == nil || string(d.Why().Reason) != d.Held.Reason) {
		f.Waiting = d.Why().Message
	}
	f.Waiting = cmp.Or(unready, outage, f.Waiting)
	f.ReplacedFor = o.SpecReplacesFor()
	o.rollOut(&f)
	return f
}

// firstRealDecision skips the bookkeeping that comes between an edit and the first step that a person would notice.
func (o *Observation) firstRealDecision() Decision {
	const mostBookkeeping = 8
	now := o.withUnusedName()
	d := Next(now)
	for i := 0; i < mostBookkeeping && (Does[UpdateRecord](d.Step) || Does[SyncKubeadmConfig](d.Step)); i++ {
		now = now.After(d.Action())
		d = Next(now)
	}
	return d
}

// rollOut fills in the existing Machines that go or are updated, and the number that come, once every gate is open.
func (o *Observation) rollOut(f *Forecast) {
	free := o.withSpecAdmitted().withUnusedName()
	free.Holds, free.Fleet, free.Record.AwaitedPolicies, free.Deployments = nil, Fleet{}, "", Deployments{}
	if free.Record.Failure = (Failure{}); o.UpdatesInPlace() {
		free.Fleet.Policies = []policy.Policy{{InPlace: v1alpha1.InPlacePrefer}}
	}
	free.VersionFacts, free.VersionFactsProblem, free.TopologyVersion, free.Fallback = versions.Facts{}, "", "", Revision{}
	free.Incomparable, free.Admitted.Unbuildable, free.Record.NextMachine = "", "", NextMachine{}
	// Each Machine costs a handful of steps. The bound only guards against a fault in the planner.
	for range 20 * (len(o.Machines) + o.Replicas) {
		next := Next(free).Action()
		switch action := next.(type) {
		case nil:
			free = free.healed()
			continue
		case UpdateAddons:
			return
		case CreateMachine:
			f.Creates++
		case RecordUpdate:
			f.Updates = append(f.Updates, action.Machine)
		case HandOverMachine:
			f.Updates = append(f.Updates, action.Machine)
		case DeleteMachine:
			if _, exists := o.MachineNamed(action.Machine); exists {
				f.Deletes = append(f.Deletes, action.Machine)
			}
		}
		free = free.After(next)
	}
}
