package lab

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/keelson/keelson/test/lab/clusterctl"
)

// Repository builds Keelson's releases and a local repository of every provider, the first time that it is called.
func (l *Lab) Repository(ctx context.Context) (*clusterctl.Repository, error) {
	l.repositoryMu.Lock()
	defer l.repositoryMu.Unlock()
	if l.repository != nil {
		return l.repository, nil
	}
	upstream, err := buildController(ctx, l.tools, l.programs.clusterAPI, Upstream)
	if err != nil {
		return nil, err
	}
	l.repository, err = clusterctl.Build(ctx, l.tools, filepath.Join(l.Dir, "repository"), clusterctl.Sources{
		ClusterAPI: l.programs.clusterAPI, Kubectl: filepath.Join(l.programs.kubernetes[NewVersion], "kubectl"),
		Core: l.programs.core, Bootstrap: l.programs.bootstrap, ControlPlane: upstream,
	})
	return l.repository, err
}

// Shell runs a bash script as an administrator of this cluster would, with kubectl, clusterctl and the released
// plugin on PATH. It stops at the first command that fails, and returns all that was printed.
func (m *Management) Shell(ctx context.Context, script string) (string, error) {
	repository, err := m.lab.Repository(ctx)
	if err != nil {
		return "", err
	}
	kubectl := m.KubectlCommand(ctx)
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", strings.TrimSpace(script))
	cmd.Dir, cmd.Env = m.lab.Dir, append(kubectl.Env, repository.Env(filepath.Dir(kubectl.Path))...)
	return combinedOutput(cmd)
}
