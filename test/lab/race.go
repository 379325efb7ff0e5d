package lab

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/keelson/keelson/test/lab/process"
)

// raceFlags has Keelson's manager built with the race detector whenever the lab itself is.
func raceFlags() []string {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race"}
	}
	return nil
}

// raceReports starts the names of the detector's files. Unlike an exit code, they outlast a manager that is killed.
func (l *Lab) raceReports() string { return filepath.Join(l.LogDir(), "race") }

func (l *Lab) races() error {
	reports, err := filepath.Glob(l.raceReports() + ".*")
	for _, report := range reports {
		err = errors.Join(err, fmt.Errorf("the manager has a data race: %s", process.Tail(report)))
	}
	return err
}
