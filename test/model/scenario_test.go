package model

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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
			if found := runScenario(t, string(text), realPlanner); found != nil {
				t.Errorf("after the saved events:\n%s", found)
			}
		})
	}
}

// runScenario reads a line that names a setup, and then one line for each event. A comment starts with #.
func runScenario(t *testing.T, text string, p planner) *counterexample {
	t.Helper()
	var lines []string
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		t.Fatal("the scenario is empty")
	}
	s := setupNamed(t, lines[0])
	s.planner = p
	resumed, err := s.resume(lines[1:])
	if err != nil {
		t.Fatal(err)
	}
	_, found := explore(resumed, 0)
	return found
}

func setupNamed(t *testing.T, name string) *bounded {
	t.Helper()
	all := setups()
	i := slices.IndexFunc(all, func(s *bounded) bool { return s.String() == name })
	if i < 0 {
		t.Fatalf("%q is not a setup such as %s", name, all[0])
	}
	return all[i]
}
