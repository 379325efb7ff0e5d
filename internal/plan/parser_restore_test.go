package plan_test

import (
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func (p *parser) restore(name string, line []string) {
	request := plan.RestoreRequest{Name: name, UID: name, Snapshot: "s", Stored: "s", Taken: p.at("-1h"), Phase: v1alpha1.RestoreChecking, Checked: noon}
	p.s.Recovery.MembersLocated = true
	p.apply(line, words{
		"force":       func(string) { request.Force = true },
		"rehearse":    func(string) { request.Rehearse = true },
		"latest":      func(string) { request.Snapshot = "" },
		"no-snapshot": func(string) { request.Stored = "" },
		"give-up":     func(v string) { request.GiveUp = strings.Split(v, "") },
		"no-address":  func(string) { p.s.Recovery.MembersLocated = false },
		"checked":     func(v string) { request.Checked = p.at(v) },
		"unchecked":   func(string) { request.Checked = time.Time{} },
		"in": func(v string) {
			if request.Phase = v1alpha1.RestorePhase(v); !request.Rehearse {
				p.s.Record.Restore.UID = name
			}
		},
		"first":      func(v string) { request.Machine, p.s.Record.Restore.Machine = v, v },
		"named":      func(v string) { request.Machine = v },
		"word-given": func(string) { p.s.Recovery.WordGiven = true },
		"serves": func(string) {
			p.s.Recovery.ServesSnapshot, p.s.Past.ClusterInitialized = true, true
			p.s.Recovery.Nodes = []plan.RestoredNode{
				{Name: request.Machine}, {Name: "old", ControlPlane: true, HadMachine: true},
				{Name: "kept", HadMachine: true, HasMachine: true}, {Name: "gone", HadMachine: true}, {Name: "unmanaged"},
			}
		},
	})
	p.s.Recovery.Requests = append(p.s.Recovery.Requests, request)
}

// staged adds a Machine for the last request, if there is one. Unless a word says otherwise, it is ready and has heard from no member.
func (p *parser) staged(name string, line []string) {
	m := plan.StagedMachine{Machine: plan.Machine{Name: name, Revision: "A", Created: p.at("-1m"), Provisioned: p.at("-1m")}}
	m.Receipt = plan.Receipt{Left: true, Node: name, Built: true, Keys: 300, Revision: 1000, Listened: time.Minute}
	if requests := p.s.Recovery.Requests; len(requests) > 0 {
		m.For, requests[len(requests)-1].Machine = requests[len(requests)-1].UID, name
	}
	r := &m.Receipt
	p.apply(line, words{
		"created":       func(v string) { m.Created, m.Provisioned = p.at(v), p.at(v) },
		"silent":        func(string) { *r = plan.Receipt{} },
		"no-host":       func(string) { *r, m.Provisioned, m.Hostless = plan.Receipt{}, time.Time{}, true },
		"unread":        func(string) { *r, m.Unread = plan.Receipt{}, "the store is down" },
		"building":      func(string) { r.Built = false },
		"hopeless":      func(string) { r.Built, r.Problem, r.Hopeless = false, "the store no longer has it", true },
		"age":           func(v string) { r.Age = p.duration(v) },
		"listened":      func(v string) { r.Listened = p.duration(v) },
		"leader":        func(string) { r.Witness, r.LeaderNow = "https://a:2379", true },
		"hidden":        func(string) { r.Unexplained = "https://a:2379" },
		"heard":         func(string) { r.Heard = true },
		"had-leader":    func(string) { r.Witness = "https://a:2379" },
		"survivor":      func(string) { r.Survivor, r.SurvivorRevision, r.SavedAs = "https://c:2379", 1200, "saved" },
		"not-saved":     func(string) { r.SavedAs = "" },
		"late-member":   func(string) { r.Unsaved = "https://b:2379" },
		"from-survivor": func(string) { r.FromSurvivor, r.Revision = true, 1200 },
	})
	p.s.Recovery.Staged = append(p.s.Recovery.Staged, m)
}

func (p *parser) worker(name string, line []string) {
	worker := plan.RestoredWorker{Name: name, HasNode: true}
	p.apply(line, words{
		"no-node":    func(string) { worker.HasNode = false },
		"owner-skip": func(string) { worker.Spared = true },
	})
	p.s.Recovery.Workers = append(p.s.Recovery.Workers, worker)
}
