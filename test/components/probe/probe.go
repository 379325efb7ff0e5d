//go:build linux

// Package probe asks real Kubernetes and etcd programs what they accept. Every run ends while the program parses or
// validates its input, and takes place in a network namespace of its own, where no interface is up.
package probe

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The file names of the programs.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Kubelet           = "kubelet"
	Etcd              = "etcd"
	Kubeadm           = "kubeadm"
)

// Components are the Kubernetes programs that take extra arguments from a KubeadmConfigSpec.
var Components = []string{APIServer, ControllerManager, Scheduler, Kubelet}

// Program is the path of a binary.
type Program string

// Answer is how a run ended.
type Answer struct {
	Accepted bool
	Output   string
}

// Name returns the program's file name.
func (p Program) Name() string { return filepath.Base(string(p)) }

// Command prepares a run with no network, no privileges and an empty environment.
func (p Program) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(p), args...)
	// The process is too short-lived to need a collector, which would double its CPU time.
	cmd.Env = []string{"GOGC=off"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET}
	return cmd
}

// Run accepts if the program exits with 0. An error means that the program gave no answer.
func (p Program) Run(ctx context.Context, args ...string) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := p.Command(ctx, args...).CombinedOutput()
	if exit := (*exec.ExitError)(nil); err != nil && (!errors.As(err, &exit) || !exit.Exited()) {
		return Answer{}, fmt.Errorf("running %s, which takes the right to create a user namespace: %w", p, err)
	}
	return Answer{Accepted: err == nil, Output: string(out)}, nil
}

// Parse reports whether the program takes these flags, with their feature gates and node labels.
func (p Program) Parse(ctx context.Context, args ...string) (Answer, error) {
	if p.Name() != Kubelet {
		// The first word that is not a flag would hide a later --version from etcd.
		return p.Run(ctx, append([]string{"--version"}, args...)...)
	}
	// The kubelet prints its version before it looks at gates and labels, and opens its file just after.
	answer, err := p.Run(ctx, slices.Concat(args, []string{"--config=/dev/null/absent"})...)
	answer.Accepted = strings.Contains(answer.Output, "failed to load kubelet config file")
	return answer, err
}

// doomed has for each component flags that parse and then fail validation, and the complaint that follows.
var doomed = map[string]struct {
	args      []string
	complaint string
}{
	APIServer:         {[]string{"--secure-port=0", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"}, "--etcd-servers must be specified"},
	ControllerManager: {[]string{"--secure-port=0", "--master=http://127.0.0.1:1", "--controllers=absent"}, "not in the list of known controllers"},
	Scheduler:         {[]string{"--secure-port=-1", "--master=http://127.0.0.1:1"}, "must be between 0 and 65535"},
	Kubelet:           {[]string{"--address=127.0.0.1", "--image-gc-high-threshold=200"}, "imageGCHighThresholdPercent"},
}

// Validate runs a Kubernetes component up to the validation of its options, which it is made to fail, and returns all that it printed.
func (p Program) Validate(ctx context.Context, args ...string) (string, error) {
	stop, known := doomed[p.Name()]
	if !known {
		return "", fmt.Errorf("%s cannot be stopped at validation", p)
	}
	answer, err := p.Run(ctx, slices.Concat(args, stop.args)...)
	if err == nil && !strings.Contains(answer.Output, stop.complaint) {
		err = fmt.Errorf("%s did not reach validation:\n%s", p, answer.Output)
	}
	return answer.Output, err
}
