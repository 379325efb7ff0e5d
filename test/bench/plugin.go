package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func (b bench) buildPlugin(ctx context.Context) error {
	build := exec.CommandContext(ctx, "go", "build", "-o", b.Dir+"/", "./controlplane/cmd/kubectl-keelson")
	build.Dir = b.RepoDir()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the plugin: %w: %s", err, out)
	}
	return nil
}

// command is one use of the plugin.
type command struct {
	args string
	// says is what the output must have, so that a failure does not pass for speed.
	says  string
	input []byte
}

// timeCommands runs the commands in order, once for each run.
func (b bench) timeCommands(ctx context.Context, commands ...command) ([]timing, error) {
	timings := make([]timing, len(commands))
	for range b.runs {
		for i, c := range commands {
			seconds, err := b.timeCommand(ctx, c)
			if err != nil {
				return nil, err
			}
			timings[i] = timing{"`" + c.args + "`", append(timings[i].seconds, seconds)}
		}
	}
	return timings, nil
}

func (b bench) timeCommand(ctx context.Context, c command) (seconds float64, _ error) {
	cmd := exec.CommandContext(ctx, filepath.Join(b.Dir, "kubectl-keelson"), strings.Fields(c.args)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "KUBECONFIG="+b.Kubeconfig), bytes.NewReader(c.input)
	start := time.Now()
	output, err := cmd.CombinedOutput()
	// The exit code 1 is an answer, and not a failure.
	if !strings.Contains(string(output), c.says) || cmd.ProcessState.ExitCode() > 1 {
		return 0, errors.Join(fmt.Errorf("kubectl keelson %s failed, or does not say %q:\n%s", c.args, c.says, output), err)
	}
	return time.Since(start).Seconds(), nil
}

// timePlan plans the class's edit before it is stored.
func (f *classFleet) timePlan(ctx context.Context) ([]timing, error) {
	var manifest bytes.Buffer
	for _, object := range f.class.Objects() {
		if err := json.NewEncoder(&manifest).Encode(object); err != nil {
			return nil, err
		}
	}
	return f.timeCommands(ctx, command{args: "plan -f -", says: fmt.Sprintf("%d Machines would be replaced, and %d workers", f.size*int(f.replicas), f.size), input: manifest.Bytes()})
}

// timeVerbs leaves the fleet as it found it: held by its policy alone.
func (f *classFleet) timeVerbs(ctx context.Context) ([]timing, error) {
	last := fmt.Sprint("class-", f.size-1)
	return f.timeCommands(ctx,
		command{args: "status class-0", says: "AwaitingApproval"},
		command{args: "approve class-0 --dry-run", says: "nothing was changed"},
		command{args: "status -A", says: last},
		command{args: "plan -A", says: last},
		command{args: "history -A", says: last},
		command{args: "doctor -A", says: last},
		command{args: "approve -A --dry-run", says: last},
		command{args: "restart -A --dry-run", says: last},
		command{args: "hold -A --yes", says: last},
		command{args: "resume -A --yes", says: last},
	)
}
