package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/keelson/keelson/test/lab"
)

// stage is what the demo's chapters share, and how they show what they do.
type stage struct {
	lab     *lab.Lab
	cluster *lab.Cluster
}

func (s *stage) say(format string, args ...any) { fmt.Printf("\n"+format+"\n", args...) }

// kubectl shows a command, runs it and shows its output.
func (s *stage) kubectl(ctx context.Context, args ...string) error {
	return s.kubectlWithInput(ctx, "", args...)
}

func (s *stage) kubectlEach(ctx context.Context, commands [][]string) error {
	for _, args := range commands {
		if err := s.kubectl(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) kubectlWithInput(ctx context.Context, input string, args ...string) error {
	words := []string{"kubectl"}
	for _, arg := range args {
		if strings.ContainsAny(arg, ` "{}[]*$`) {
			arg = "'" + arg + "'"
		}
		words = append(words, arg)
	}
	fmt.Printf("\n$ %s\n", strings.Join(words, " "))
	cmd := s.lab.KubectlCommand(ctx, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	fmt.Println(strings.TrimRight(string(out), "\n"))
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (s *stage) patchKCP(ctx context.Context, patch string) error {
	return s.kubectl(ctx, "patch", "kcp", clusterName, "--type=merge", "-p", patch)
}

// follow makes a change, then reports on each Machine as it comes and goes until the control plane has settled.
func (s *stage) follow(ctx context.Context, change func() error) (lab.History, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	recorder, err := s.cluster.Record(ctx)
	if err != nil {
		return lab.History{}, err
	}
	if err := change(); err != nil {
		return lab.History{}, err
	}
	start := time.Now()
	report := func(at time.Time, text string) { fmt.Printf("  %6s  %s\n", at.Sub(start).Round(time.Second), text) }
	settled := make(chan error, 1)
	go func() { settled <- s.cluster.WaitSettled(ctx) }()

	lastReport := start
	for shown, done := 0, false; ; {
		select {
		case err := <-settled:
			if err != nil {
				return lab.History{}, err
			}
			done = true
		case <-time.After(500 * time.Millisecond):
		}
		history, err := recorder.History(ctx)
		if err != nil && ctx.Err() != nil && !done {
			// The wait knows what the cluster was missing.
			return history, cmp.Or(<-settled, err)
		}
		if err != nil {
			return history, err
		}
		for _, event := range history.Events[shown:] {
			report(event.Time, fmt.Sprintf("%-8s  %s (%s)", event.Change, event.Name, event.Version))
			shown, lastReport = shown+1, event.Time
		}
		if done {
			report(time.Now(), "settled")
			return history, nil
		}
		if time.Since(lastReport) > 20*time.Second {
			lastReport = time.Now()
			report(lastReport, "waiting...")
		}
	}
}
