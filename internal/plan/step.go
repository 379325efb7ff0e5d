package plan

import (
	"fmt"
	"reflect"
	"time"
)

// Step is the one thing that comes next: a *Do or a *Wait.
type Step interface {
	Why() Explanation
	// Action is nil for a Wait.
	Action() Action
}

// Explanation says why an action is taken, or what a wait is for and what ends it.
type Explanation struct {
	Reason  Reason
	Message string
}

// Why implements Step.
func (e Explanation) Why() Explanation { return e }

// Action is a change for the controller to make. Each is a type in its operation's file, with the arguments that it needs.
// The type's name is public, since events and metrics show it.
type Action interface {
	// assume makes an Observation what it will be once the action has succeeded. Forecasts and scenarios run on that.
	assume(*Observation)
}

// NameOf returns the name of the type of a step's action, or "Wait".
func NameOf(step Step) string {
	if step.Action() == nil {
		return "Wait"
	}
	return reflect.TypeOf(step.Action()).Name()
}

// Does reports whether a step's action is of one type.
func Does[A Action](step Step) bool {
	_, is := step.Action().(A)
	return is
}

// Do is a step that takes an action.
type Do struct {
	What Action
	Explanation
	Caveat Caveat
	// beginsReplacement marks the only kind of step that a gate can stop.
	beginsReplacement bool
}

// Caveat is a warning about taking a step, as an event gives it. The zero value is none.
type Caveat struct{ Reason, Message string }

// Action implements Step.
func (d *Do) Action() Action { return d.What }

func do(action Action, reason Reason, format string, args ...any) *Do {
	return &Do{What: action, Explanation: Explanation{reason, fmt.Sprintf(format, args...)}}
}

// Wait is a step that does nothing, because something is in the way. A check returns a *Wait, which is nil if nothing is.
type Wait struct {
	Explanation
	// Until is when time alone may end the wait. Zero means never.
	Until time.Time
	// Poll is true when the wait may end on something that cannot be watched.
	Poll bool
	// departing marks the wait of a Machine that is safely on its way out. No other Machine may overtake that one.
	departing bool
}

// Action implements Step.
func (*Wait) Action() Action { return nil }

func wait(reason Reason, format string, args ...any) *Wait {
	return &Wait{Explanation: Explanation{reason, fmt.Sprintf(format, args...)}}
}

func poll(reason Reason, format string, args ...any) *Wait {
	blocked := wait(reason, format, args...)
	blocked.Poll = true
	return blocked
}

func (w *Wait) until(t time.Time) *Wait {
	w.Until = t
	return w
}

// orElse returns the wait, or the step if nothing is in the way.
func (w *Wait) orElse(step Step) Step {
	if w == nil {
		return step
	}
	return w
}

func beginsReplacement(step Step) bool {
	action, acts := step.(*Do)
	return acts && action.beginsReplacement
}

// endOf returns when time alone may end a step. That is never, unless the step is a wait.
func endOf(step Step) time.Time {
	if blocked, waits := step.(*Wait); waits {
		return blocked.Until
	}
	return time.Time{}
}

// Reason is why a Step is taken or what it waits for, as one word for events and metrics.
// A wait at a gate has the gate's reason.
type Reason string

// Reasons to act.
const (
	Initializing     Reason = "Initializing"
	ScalingUp        Reason = "ScalingUp"
	ScalingDown      Reason = "ScalingDown"
	RollingOut       Reason = "RollingOut"
	Remediating      Reason = "Remediating"
	MachineDeleting  Reason = "MachineDeleting"
	StrayMember      Reason = "StrayMember"
	CreateAbandoned  Reason = "CreateAbandoned"
	ConfigOutOfLine  Reason = "ConfigOutOfLine"
	RevisionAdmitted Reason = "RevisionAdmitted"
	Restoring        Reason = "Restoring"
	Defragmenting    Reason = "Defragmenting"
	Bookkeeping      Reason = "Bookkeeping"
	Deleting         Reason = "Deleting"
	Settled          Reason = "Settled"
)

// Reasons to wait.
const (
	WaitingForCluster       Reason = "WaitingForCluster"
	WaitingForMachines      Reason = "WaitingForMachines"
	WaitingForInit          Reason = "WaitingForInit"
	WaitingForConnection    Reason = "WaitingForConnection"
	WaitingForEtcd          Reason = "WaitingForEtcd"
	WaitingForQuorum        Reason = "WaitingForQuorum"
	WaitingForJoin          Reason = "WaitingForJoin"
	WaitingForHealth        Reason = "WaitingForHealth"
	WaitingForReadiness     Reason = "WaitingForReadiness"
	WaitingForSoak          Reason = "WaitingForSoak"
	WaitingForDeletion      Reason = "WaitingForDeletion"
	WaitingForRemovalDelay  Reason = "WaitingForRemovalDelay"
	WaitingForAPIServerStop Reason = "WaitingForAPIServerStop"
	WaitingForLateCreate    Reason = "WaitingForLateCreate"
	WaitingForInPlaceUpdate Reason = "WaitingForInPlaceUpdate"
	WaitingForWorkers       Reason = "WaitingForWorkers"
	WaitingForMachineSets   Reason = "WaitingForMachineSets"
	WaitingForTopology      Reason = "WaitingForTopology"
	WaitingForCertificates  Reason = "WaitingForCertificates"
	WaitingForSecret        Reason = "WaitingForSecret"
	WaitingForTemplate      Reason = "WaitingForTemplate"
	WaitingForKubeadmConfig Reason = "WaitingForKubeadmConfig"
	WaitingForRestore       Reason = "WaitingForRestore"
	WaitingForStore         Reason = "WaitingForStore"
	WaitingForLastSnapshot  Reason = "WaitingForLastSnapshot"
	NoMachinesLeft          Reason = "NoMachinesLeft"
)
