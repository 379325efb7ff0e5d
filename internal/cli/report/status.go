package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
)

// Controller says who acts on the control planes.
type Controller string

// The values of Controller.
const (
	Keelson Controller = "keelson"
	// Upstream is Cluster API's own controller. Keelson, if it is installed too, stands aside for it.
	Upstream Controller = "upstream"
)

const upstreamNote = "Cluster API's own controller is in charge here, so Keelson's holds and policies do not apply."

func toneOf(s record.State) tone {
	failing := []record.State{record.Stalled, record.Refused, record.Degraded, record.NoQuorum, record.Unreachable, record.EtcdUnreachable}
	switch {
	case s == record.Current:
		return green
	case slices.Contains(failing, s):
		return red
	}
	return yellow
}

// Summary is what a KubeadmControlPlane says about itself.
type Summary struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Cluster   string       `json:"cluster,omitempty"`
	State     record.State `json:"state"`
	// Version is the spec's. Running has those of the Machines, oldest first.
	Version  string   `json:"version"`
	Running  []string `json:"running,omitempty"`
	Replicas int32    `json:"replicas"`
	Ready    int32    `json:"ready"`
	UpToDate int32    `json:"upToDate"`
	// Revision is the admitted one.
	Revision        string `json:"revision,omitempty"`
	PendingRevision string `json:"pendingRevision,omitempty"`
	Held            *Gate  `json:"held,omitempty"`
	// Gates lists every gate that is shut, of which Held is the account in one message.
	Gates    []Gate   `json:"gates,omitempty"`
	Policies []string `json:"policies,omitempty"`
	Stalled  string   `json:"stalled,omitempty"`
	Outage   *Outage  `json:"outage,omitempty"`
	// Progress is the controller's last word on what it is doing.
	Progress string `json:"progress,omitempty"`
	// Refused says why Cluster API fails to apply the Cluster's topology.
	Refused string `json:"refused,omitempty"`
	// Holds are there whether or not a change waits at them.
	Holds []Hold `json:"holds,omitempty"`
	// Expiring is the controller's warning of certificates that near their end.
	Expiring string `json:"expiring,omitempty"`
}

// Hold is one hold annotation.
type Hold struct {
	Reason string `json:"reason"`
	Place  string `json:"place"`
	// Since is a time by which it was set, if that is known, and Lasted how long ago that is.
	Since  time.Time     `json:"since,omitzero"`
	Lasted time.Duration `json:"-"`
}

// age leaves out seconds, which would make --watch print at every look.
func (h Hold) age() string {
	if h.Lasted < time.Minute {
		return ""
	}
	return duration.ShortHumanDuration(h.Lasted)
}

// String returns the reason, the place and the age.
func (h Hold) String() string {
	text := fmt.Sprintf("%q, on %s", h.Reason, h.Place)
	if !h.Since.IsZero() {
		text += ", since " + utc(h.Since) + clause(" (%s)", h.age()) + " or earlier"
	}
	return text
}

// ManagerDown comes before all else, since that is then as the manager last reported it.
const ManagerDown = "The control-plane manager does not answer, so nothing is repaired or rolled out, and all that follows may be stale: " +
	"look at its Deployment"

func (p *page) staleness(managerDown bool) {
	if managerDown {
		p.hang("", red, ManagerDown+".")
		p.gap()
	}
}

// Gate is a gate that is shut, and so keeps a replacement from starting.
type Gate struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Command opens the gate, if a command can.
	Command string `json:"command,omitempty"`
}

// plainWords take the annotations out of a gate's message, where the command that sets them is shown too.
var plainWords = strings.NewReplacer(
	"the annotation "+v1alpha1.ApprovedRevisionAnnotation+"=", "approval of revision ",
	"the "+v1alpha1.HoldAnnotation+" annotation is removed", "the hold is lifted",
)

// Outage is a cluster whose API or etcd does not answer the controller.
type Outage struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Since is when the controller first missed an answer, and Lasted how long ago that is.
	Since  time.Time     `json:"since"`
	Lasted time.Duration `json:"-"`
}

// Headline returns the state, with the reason of the gate that is shut or the length of an outage.
func (s Summary) Headline() string {
	// Seconds would make --watch print at every look.
	if s.Outage != nil && s.Outage.Lasted >= time.Minute && s.State != record.Paused && s.State != record.Deleting {
		return fmt.Sprintf("%s (%s)", s.State, duration.ShortHumanDuration(s.Outage.Lasted))
	}
	if s.State == record.Held && s.Held != nil {
		return fmt.Sprintf("%s (%s)", s.State, s.Held.Reason)
	}
	if s.State == record.Current && len(s.Holds) > 0 {
		return fmt.Sprintf("%s (on hold%s)", s.State, clause(" for %s", s.Holds[0].age()))
	}
	return string(s.State)
}

func (s Summary) versions() string {
	if len(s.Running) > 0 && s.Running[0] != s.Version {
		return s.Running[0] + "->" + s.Version
	}
	return s.Version
}

// Fleet is many control planes, a line each.
type Fleet struct {
	Controller    Controller `json:"controller"`
	ManagerDown   bool       `json:"managerDown,omitempty"`
	ControlPlanes []Summary  `json:"controlPlanes"`
	// Namespace is empty for all of them.
	Namespace string `json:"-"`
	// PoliciesHidden is true if the user may not read what tells the control planes' policies.
	PoliciesHidden bool `json:"policiesHidden,omitempty"`
}

func (f Fleet) write(p *page) {
	p.staleness(f.ManagerDown)
	if len(f.ControlPlanes) == 0 {
		p.hang("", plain, NoneFound(f.Namespace))
		return
	}
	first := 1
	if f.Namespace == "" {
		first = 0
	}
	var rows []row
	for _, s := range f.ControlPlanes {
		of := func(n int32) string { return fmt.Sprintf("%d/%d", n, s.Replicas) }
		policies := cmp.Or(strings.Join(s.Policies, ","), "-")
		if f.PoliciesHidden {
			policies = "?"
		}
		cells := []string{s.Namespace, s.Name, cmp.Or(s.Cluster, "-"), policies, s.versions(), of(s.Ready), of(s.UpToDate), s.Headline()}
		rows = append(rows, row{cells[first:], toneOf(s.State)})
	}
	p.table([]string{"NAMESPACE", "NAME", "CLUSTER", "POLICIES", "VERSION", "READY", "CURRENT", "STATE"}[first:], rows)
	if f.Controller == Upstream {
		p.gap()
		p.hang("", plain, upstreamNote)
	}
}

// NoneFound says that a namespace, or all of them if it is empty, has no control plane to show.
func NoneFound(namespace string) string {
	if namespace == "" {
		return "No control plane was found in any namespace."
	}
	return fmt.Sprintf("No control plane was found in namespace %s: try -n or -A.", namespace)
}

// Health is a Machine's health in one word.
type Health string

// The values of Health.
const (
	Healthy       Health = "healthy"
	Joining       Health = "joining"
	NotReady      Health = "not-ready"
	Unhealthy     Health = "unhealthy"
	Updating      Health = "updating"
	Leaving       Health = "deleting"
	UnknownHealth Health = "unknown"
)

// EtcdRole is a Machine's part in etcd.
type EtcdRole string

// The values of EtcdRole.
const (
	Leader      EtcdRole = "leader"
	Follower    EtcdRole = "follower"
	Learner     EtcdRole = "learner"
	Down        EtcdRole = "down"
	NoMember    EtcdRole = "none"
	External    EtcdRole = "external"
	UnknownRole EtcdRole = "unknown"
)

// Machine is one control-plane Machine.
type Machine struct {
	Name     string   `json:"name"`
	Version  string   `json:"version"`
	Revision string   `json:"revision,omitempty"`
	UpToDate bool     `json:"upToDate"`
	Etcd     EtcdRole `json:"etcd"`
	Health   Health   `json:"health"`
	// CertificatesExpire is zero until the controller has read it.
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	Problems           []string  `json:"problems,omitempty"`
}

// Status is one control plane in detail.
type Status struct {
	Controller  Controller `json:"controller"`
	ManagerDown bool       `json:"managerDown,omitempty"`
	Summary
	// AuthorityExpires is the end of the first certificate authority, if the user may read those.
	AuthorityExpires time.Time `json:"authorityExpires,omitzero"`
	// TargetVersion is where an upgrade of the Cluster's topology ends, if that is past the spec's version.
	TargetVersion string `json:"targetVersion,omitempty"`
	// Waiting is what the planner waits for, and Next what it would do now. At most one is set.
	Waiting  string        `json:"waiting,omitempty"`
	Next     string        `json:"next,omitempty"`
	Machines []Machine     `json:"machines"`
	Workers  []WorkerGroup `json:"workers,omitempty"`
	Notes    []string      `json:"notes,omitempty"`
}

func (s Status) write(p *page) {
	p.staleness(s.ManagerDown)
	p.field("Name", bold, s.Namespace+"/"+s.Name)
	if s.Cluster != s.Name {
		p.field("Cluster", plain, s.Cluster)
	}
	p.field("State", toneOf(s.State), s.Headline())
	if s.Outage != nil {
		p.field("Outage", red, "Since "+utc(s.Outage.Since)+". "+s.Outage.Message)
	}
	p.field("Refused", red, clause("Cluster API fails to apply the topology: %s", s.Refused))
	p.field("Version", plain, s.versions()+clause(", on the way to %s", s.TargetVersion))
	p.field("Replicas", plain, fmt.Sprintf("%d wanted, %d ready, %d current", s.Replicas, s.Ready, s.UpToDate))
	p.field("Revision", plain, s.Revision+clause(", with %s pending", s.PendingRevision))
	p.field("Policies", plain, strings.Join(s.Policies, ", "))
	if !s.AuthorityExpires.IsZero() {
		p.field("CAs until", plain, s.AuthorityExpires.UTC().Format(time.DateOnly))
	}
	p.field("Expiring", yellow, s.Expiring)
	p.field("Hold", yellow, mapped(s.Holds, Hold.String)...)
	for _, group := range s.Workers {
		p.field("Workers", plain, group.String())
	}
	for _, gate := range s.Gates {
		p.field("Held", plain, gate.Reason+": "+plainWords.Replace(gate.Message))
		p.command(gate.Command)
	}
	p.field("Stalled", red, s.Stalled)
	if s.Waiting == "" && s.Next == "" {
		p.field("Progress", plain, s.Progress)
	}
	p.field("Waiting", plain, s.Waiting)
	p.field("Next", plain, s.Next)

	var rows []row
	for _, m := range s.Machines {
		t := cmp.Or(map[Health]tone{Healthy: green, Unhealthy: red}[m.Health], yellow)
		current := map[bool]string{true: "yes", false: "no"}[m.UpToDate]
		expiry := "-"
		if !m.CertificatesExpire.IsZero() {
			expiry = m.CertificatesExpire.UTC().Format(time.DateOnly)
		}
		rows = append(rows, row{[]string{m.Name, expiry, m.Version, cmp.Or(m.Revision, "-"), current, string(m.Etcd), string(m.Health)}, t})
	}
	p.table([]string{"MACHINE", "CERTS UNTIL", "VERSION", "REVISION", "CURRENT", "ETCD", "HEALTH"}, rows)
	for _, m := range s.Machines {
		for _, problem := range m.Problems {
			p.gap()
			p.field("Problem", red, m.Name+": "+problem)
		}
	}
	p.notes(s.Controller, s.Notes)
}

// clause is a part of a sentence that is left out if its value is empty.
func clause(format, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func utc(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (p *page) notes(controller Controller, notes []string) {
	if controller == Upstream {
		notes = append([]string{upstreamNote}, notes...)
	}
	if len(notes) > 0 {
		p.gap()
	}
	for _, note := range notes {
		p.field("Note", plain, note)
	}
}
