package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/cli"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

func writeAnnotations(p *page) error {
	prefix := v1alpha1.GroupVersion.Group + "/"
	p.say("# Annotations")
	p.say("    kubectl annotate cluster prod %sallow-version=1.35", prefix)
	p.say("All but one begin with `%s`. They survive a restart of the manager and `clusterctl move`.", prefix)
	var rows [][]string
	for _, a := range record.Annotations() {
		rows = append(rows, []string{code(strings.TrimPrefix(a.Key, prefix)), a.On, a.SetBy, strings.ReplaceAll(a.Meaning, "](", "](../")})
	}
	p.table([]string{"Annotation", "On", "Set by", "Meaning"}, rows)
	p.say("The label `%s` is on a KCP while it holds or claims a slot.", v1alpha1.SlotLabel)
	return nil
}

func writeGates(p *page) error {
	p.say("# What passes each gate")
	p.say(`A *gate* is one thing that can keep a rollout from starting.
[The runbook](../troubleshooting.md#a-change-does-not-start) says what ends each wait.
Repair and scaling pass every gate, and a new revision waits at every one that is about the spec. The columns are for:

- the next Machine of a rollout that has begun;
- a [renewal](../rollouts.md#restarts-and-certificates) of certificates;
- a revision that [rescues](../rollouts.md#when-a-change-is-bad) a stalled rollout, or is [expedited](../approvals.md#in-an-emergency);
- the next Machine or worker of an [upgrade that has begun](../rollouts.md#an-upgrade-that-has-begun).
  Its next minor passes only the windows;
- a change of [gated workers](../workers.md).`)
	openers := map[plan.Opener]string{
		plan.OpensByItself: "itself", plan.OpensWithSlot: "a free slot",
		plan.OpensInTime: "time, or other clusters", plan.OpensByPerson: "a person",
	}
	var rows [][]string
	for _, gate := range plan.Gates() {
		row := []string{code(gate.Reasons...), openers[gate.Opens]}
		if gate.Command != "" {
			row[1] += ": " + code(gate.Command+gate.Flags)
		}
		for _, passes := range gate.Passes() {
			row = append(row, map[bool]string{true: "passes", false: "waits"}[passes])
		}
		rows = append(rows, row)
	}
	p.table([]string{"Gate", "Opened by", "Next Machine", "Renewal", "Rescue", "Expedited", "Finishing", "Workers"}, rows)
	p.say("Of the two rows each for `UpdateFailed` and `NeedsReplacement`, the first is about the spec " +
		"and the second about the admitted revision.\n" +
		"A spec that cannot be built or stored is the first `RevisionUnavailable`, a Machine that cannot be compared the second, " +
		"and a damaged revision Secret the third.")
	return nil
}

func writeMetrics(p *page) error {
	p.say("# Metrics")
	p.say("They are served on `--diagnostics-address`. No label names a cluster. " +
		"[`config/prometheus`](../../config/prometheus) has a monitor\n" +
		"with its rights and alert rules, and [`config/grafana`](../../config/grafana) a dashboard.")
	var rows [][]string
	for _, metric := range metrics.All() {
		rows = append(rows, []string{code(metric.Name), code(metric.Labels...), metric.Help})
	}
	p.table([]string{"Metric", "Labels", "Is"}, rows)
	return nil
}

func writeCommands(p *page) error {
	p.say("# The commands of kubectl keelson")
	p.say("Each also takes kubectl's own flags, such as `-n` and `--context`. " +
		"[The guide](../plugin.md) has the output, the exit codes and the rights.")
	for _, command := range cli.Root(&plugin.App{}).Commands() {
		p.say("## %s\n\n    kubectl keelson %s\n\n%s.", command.Name(), command.Use, command.Short)
		var rows [][]string
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			names := []string{"--" + flag.Name}
			if flag.Shorthand != "" {
				names = []string{"-" + flag.Shorthand, names[0]}
			}
			rows = append(rows, []string{code(names...), flag.Usage})
		})
		p.table([]string{"Flag", "Meaning"}, rows)
	}
	return nil
}
