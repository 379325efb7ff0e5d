package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

// Operation is something that a Finding stands in the way of.
type Operation string

// The values of Operation.
const (
	Upgrade        Operation = "upgrade"
	SwapToKeelson  Operation = "swap to Keelson"
	SwapToUpstream Operation = "swap to upstream"
	Move           Operation = "clusterctl move"
	// Soundness is the control plane's own health, and its readiness to be repaired.
	Soundness Operation = "health"
)

// Check names what a Finding is about.
type Check string

// The values of Check.
const (
	ManagerIsDown        Check = "ManagerDown"
	TopologyRefused      Check = "TopologyRefused"
	Expiring             Check = "CertificatesExpiring"
	NoPolicy             Check = "NoPolicy"
	UnknownAnnotation    Check = "UnknownAnnotation"
	TwoControllers       Check = "TwoControllers"
	BlockedMinor         Check = "BlockedMinor"
	NextMinor            Check = "NextMinor"
	ConfigurationRefused Check = "ConfigurationRefused"
	HeldRollout          Check = "HeldRollout"
	LentSkip             Check = "LentSkip"
	PausedWorkers        Check = "PausedWorkers"
	PoolNotHeld          Check = "PoolNotHeld"
	VersionCheckOff      Check = "VersionCheckOff"
	OutdatedForUpstream  Check = "OutdatedForUpstream"
	OutdatedForKeelson   Check = "OutdatedForKeelson"
	KubeadmConfigDrift   Check = "KubeadmConfigDrift"
	NotSettled           Check = "NotSettled"
	InOutage             Check = "Outage"
	WrongAuthority       Check = "WrongAuthority"
	CannotBuild          Check = "CannotBuild"
	DamagedRevision      Check = "DamagedRevision"
	BadMaxSurge          Check = "BadMaxSurge"
	InPlaceUpdate        Check = "InPlaceUpdate"
	TemplatedConfig      Check = "TemplatedConfig"
	PoliciesApply        Check = "PoliciesApply"
	NotChecked           Check = "NotChecked"
)

// Finding is one thing that an operation would trip over.
type Finding struct {
	// ControlPlane is a namespace/name, or empty for the management cluster.
	ControlPlane string `json:"controlPlane,omitempty"`
	Check        Check  `json:"check"`
	// Problem is false for what is only worth knowing.
	Problem bool        `json:"problem"`
	Affects []Operation `json:"affects"`
	// Message gives the cause and the way out.
	Message string `json:"message"`
}

// Diagnosis is what doctor found.
type Diagnosis struct {
	Controller Controller `json:"controller"`
	// Checked counts the control planes.
	Checked  int       `json:"checked"`
	Findings []Finding `json:"findings"`
}

// Problems counts the findings that are problems.
func (d Diagnosis) Problems() (n int) {
	for _, f := range d.Findings {
		if f.Problem {
			n++
		}
	}
	return n
}

func (d Diagnosis) write(p *page) {
	for i, f := range d.Findings {
		if i == 0 || f.ControlPlane != d.Findings[i-1].ControlPlane {
			p.gap()
			p.hang("", bold, cmp.Or(f.ControlPlane, "Management cluster"))
		}
		affects := mapped(f.Affects, func(o Operation) string { return string(o) })
		lead, t := "  note     ", plain
		if f.Problem {
			lead, t = "  problem  ", red
		}
		p.hang(lead, t, fmt.Sprintf("%s (%s)", f.Check, strings.Join(affects, ", ")))
		p.hang(strings.Repeat(" ", len(lead)), plain, f.Message)
	}
	p.gap()
	checked, problems := plan.Count(d.Checked, "control plane"), plan.Count(d.Problems(), "problem")
	p.hang("", plain, fmt.Sprintf("Checked the management cluster and %s: %s.", checked, problems))
	p.notes(d.Controller, nil)
}

// Question is a value of doctor's --for. The zero value asks about everything.
type Question string

var questions = map[Question][]Operation{
	"swap": {SwapToKeelson, SwapToUpstream}, "move": {Move}, "upgrade": {Upgrade}, "health": {Soundness},
}

// Set implements pflag.Value.
func (q *Question) Set(value string) error {
	*q = Question(value)
	if questions[*q] == nil {
		return errors.New("use swap, move, upgrade or health")
	}
	return nil
}

// String implements pflag.Value.
func (q *Question) String() string { return string(*q) }

// Type implements pflag.Value.
func (*Question) Type() string { return "QUESTION" }

// Narrow turns the problems that do not bear on the question into notes.
func (q *Question) Narrow(findings []Finding) {
	for i, finding := range findings {
		bears := slices.ContainsFunc(finding.Affects, func(o Operation) bool { return slices.Contains(questions[*q], o) })
		findings[i].Problem = finding.Problem && (*q == "" || bears)
	}
}
