package model

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelson/keelson/internal/plan"
)

// TestSavedScenarios follows each trace in testdata, and then explores everything that can come after it with no more faults.
func TestSavedScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios found: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if found := runScenario(t, string(text), plan.Next); found != nil {
				t.Errorf("after the saved events:\n%s", found)
			}
		})
	}
}

// runScenario reads a line that names a setup, and then one line for each event. A comment starts with #.
func runScenario(t *testing.T, text string, next planner) *counterexample {
	t.Helper()
	var lines []string
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	all := setups()
	i := slices.IndexFunc(all, func(s *setup) bool { return len(lines) > 0 && s.String() == lines[0] })
	if i < 0 {
		t.Fatalf("the scenario does not start with a setup such as %s", all[0])
	}
	all[i].next = next
	resumed, err := all[i].resume(lines[1:])
	if err != nil {
		t.Fatal(err)
	}
	_, found := explore(resumed, 0)
	return found
}
