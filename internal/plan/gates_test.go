package plan

import (
	"os"
	"strings"
	"testing"
)

func TestTheDocsHaveTheGates(t *testing.T) {
	openers := []string{"itself", "a free slot", "time, or other clusters", "a person"}
	table := "| Gate | Opened by | Next Machine | Renewal | Rescue | Expedited | Finishing | Workers |\n|---|---|---|---|---|---|---|---|\n"
	for _, gate := range gates {
		row := "| `" + strings.Join(gate.Reasons, "`, `") + "` | " + openers[gate.Opens]
		if gate.Command != "" {
			row += ": `" + gate.Command + gate.Flags + "`"
		}
		for _, kind := range []workKind{replacement, renewal, rescue, expedited, replacement | finishing, ofWorkers} {
			row += map[bool]string{true: " | passes", false: " | waits"}[gate.passes&kind != 0]
		}
		if row += " |\n"; !strings.HasSuffix(table, row) {
			table += row
		}
	}
	if page, err := os.ReadFile("../../docs/rollouts.md"); !strings.Contains(string(page), table+"\n") {
		t.Errorf("docs/rollouts.md (%v) needs this table:\n%s", err, table)
	}
}
