//go:build linux

package probe

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// absentPhase ends every list of phases to skip. Kubeadm checks the whole list before it runs a phase, so none runs.
const absentPhase = "absent"

var (
	listedPhase  = regexp.MustCompile(`(?m)^(?:  /)?[a-z][a-z-]*  `)
	invalidPhase = regexp.MustCompile(`invalid phase name: (.*)`)
	etcdImage    = regexp.MustCompile(`/etcd:(\d+\.\d+)\.`)
)

// ListedPhases returns the phases in the help of kubeadm init or join, which leaves out hidden ones.
func (p Program) ListedPhases(ctx context.Context, command string) ([]string, error) {
	answer, err := p.Run(ctx, command, "--help")
	if err != nil {
		return nil, err
	}
	_, list, _ := strings.Cut(answer.Output, "```")
	list, _, _ = strings.Cut(list, "```")
	var phases []string
	var parent string
	for _, match := range listedPhase.FindAllString(list, -1) {
		phase := strings.TrimSpace(match)
		if strings.HasPrefix(phase, "/") {
			phase = parent + phase
		} else {
			parent = phase
		}
		phases = append(phases, phase)
	}
	if len(phases) == 0 {
		return nil, fmt.Errorf("the help of %s %s lists no phases:\n%s", p, command, answer.Output)
	}
	return phases, nil
}

// KnownPhases returns those of the candidates that kubeadm init or join can be told to skip.
func (p Program) KnownPhases(ctx context.Context, release, command string, candidates []string) ([]string, error) {
	args := []string{command, "--node-name=node", "--cri-socket=unix:///unused.sock", "--apiserver-advertise-address=192.0.2.1"}
	if command == "init" {
		args = append(args, "--kubernetes-version="+release)
	} else {
		args = append(args, "127.0.0.1:1", "--token=abcdef.0123456789abcdef", "--discovery-token-unsafe-skip-ca-verification")
	}
	for known := slices.Clone(candidates); ; {
		skipped := slices.Concat(known, []string{absentPhase})
		answer, err := p.Run(ctx, append(args, "--skip-phases="+strings.Join(skipped, ","))...)
		if err != nil {
			return nil, err
		}
		match := invalidPhase.FindStringSubmatch(answer.Output)
		if match == nil || !slices.Contains(skipped, match[1]) {
			return nil, fmt.Errorf("%s %s did not reach its phases:\n%s", p, command, answer.Output)
		}
		if match[1] == absentPhase {
			return known, nil
		}
		known = slices.DeleteFunc(known, func(phase string) bool { return phase == match[1] })
	}
}

// DefaultEtcd returns the minor of the etcd that kubeadm installs where no tag is set.
func (p Program) DefaultEtcd(ctx context.Context, release string) (string, error) {
	answer, err := p.Run(ctx, "config", "images", "list", "--kubernetes-version="+release)
	if err != nil {
		return "", err
	}
	match := etcdImage.FindStringSubmatch(answer.Output)
	if match == nil {
		return "", fmt.Errorf("%s lists no etcd image:\n%s", p, answer.Output)
	}
	return match[1], nil
}
