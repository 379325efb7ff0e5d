package plan_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func observedOutage(t *testing.T, settings, machines string) plan.Observation {
	return observed(t, machines, strings.Fields(settings)...)
}

const three = "a\nb\nc"

func TestOutage(t *testing.T) {
	const unreachable, noEtcd, lost = v1alpha1.ClusterUnreachableReason, v1alpha1.EtcdUnreachableReason, v1alpha1.QuorumLostReason
	minuteOld := func(reason string) plan.Outage { return plan.Outage{Reason: reason, Since: noon.Add(-time.Minute)} }
	leaderless, refused := []plan.Silence{{Node: "a", Cause: "no leader", Leaderless: true}}, []plan.Silence{{Node: "a", Cause: "a 403"}}
	for name, c := range map[string]struct {
		settings  string
		last      plan.Outage
		silent    []plan.Silence
		lacksEtcd bool
		want      string
	}{
		"healthy again":                  {last: minuteOld(lost)},
		"external etcd":                  {settings: "external-etcd"},
		"not initialized":                {settings: "uninitialized"},
		"being deleted":                  {settings: "unreachable deleting"},
		"no answer":                      {settings: "unreachable", want: unreachable},
		"API servers without etcd":       {settings: "unreachable", last: minuteOld(unreachable), lacksEtcd: true, want: lost},
		"those API servers have stopped": {settings: "unreachable", last: minuteOld(lost), want: lost},
		"an election":                    {settings: "no-quorum", silent: leaderless, want: noEtcd},
		"long without a leader":          {settings: "no-quorum", last: minuteOld(noEtcd), silent: leaderless, want: lost},
		"a refused port-forward":         {settings: "no-quorum", last: minuteOld(lost), silent: refused, want: noEtcd},
	} {
		t.Run(name, func(t *testing.T) {
			g, o := NewWithT(t), observedOutage(t, c.settings, three)
			o.LastOutage, o.Etcd.Silent, o.APILacksEtcd = c.last, c.silent, c.lacksEtcd
			outage := plan.Next(o).Outage
			if c.want == "" {
				g.Expect(outage).To(BeNil())
				return
			}
			g.Expect(outage).To(And(HaveField("Reason", c.want), HaveField("Lasting", c.last.Reason != "")))
			for _, silence := range c.silent {
				g.Expect(outage.Message).To(ContainSubstring("on Node a, " + silence.Cause))
			}
		})
	}
}

func TestARefusedKubeconfigIsAnOutageFromTheStart(t *testing.T) {
	for _, settings := range []string{"unreachable", "uninitialized unreachable"} {
		o := observedOutage(t, settings, three)
		o.KubeconfigRefusal, o.LastOutage.Reason = "it sets tokenFile", v1alpha1.QuorumLostReason
		NewWithT(t).Expect(plan.Next(o).Outage).To(And(
			HaveField("Reason", v1alpha1.KubeconfigRefusedReason), HaveField("Message", ContainSubstring(o.KubeconfigRefusal)),
		), settings)
	}
}

func TestForecastWaitsForAReportedOutage(t *testing.T) {
	g, o := NewWithT(t), observedOutage(t, "unreachable spec=B", three)
	g.Expect(plan.Predict(o, plan.Assumptions{}).Waiting).To(BeEmpty())
	o.LastOutage.Reason = v1alpha1.QuorumLostReason
	g.Expect(plan.Predict(o, plan.Assumptions{})).To(And(HaveField("Waiting", "etcd has lost its quorum"), HaveField("Deletes", HaveLen(3))))
}

func TestAnExMemberIsNotJoining(t *testing.T) {
	g := NewWithT(t)
	d := plan.Next(observedOutage(t, "replicas=5", "a\nb\nc no-member certs-last=365"))
	g.Expect(d.Machines[2]).To(And(HaveField("Joining", false), HaveField("Serving", false)))
	g.Expect(d.Why().Message).To(ContainSubstring("Machine c is no longer a member of etcd"))
	g.Expect(plan.Next(observedOutage(t, "replicas=5", "a\nb\nc no-member")).Machines[2].Joining).To(BeTrue())
}

func TestOutcome(t *testing.T) {
	outcome := func(settings, machines string) plan.Outcome {
		o := observedOutage(t, settings, machines)
		outcome, _ := o.Outcome(plan.Next(o))
		return outcome
	}
	g := NewWithT(t)
	g.Expect(outcome("", three)).To(Equal(plan.Completed))
	g.Expect(outcome("", "a\nb\nc failing")).To(Equal(plan.NoOutcome))
	g.Expect(outcome("admitted=B", "a rev=A\nb\nc")).To(Equal(plan.NoOutcome))
	g.Expect(outcome("admitted=B slot=-2h", "policy p deadline=1h\na rev=A\nb rev=A\nc rev=A\nd no-node")).To(Equal(plan.Stalled))
}
