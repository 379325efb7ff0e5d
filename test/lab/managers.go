package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/keelson/keelson/test/lab/manifests"
)

const featureGates = "--feature-gates=ClusterTopology=true,MachinePool=true,MachineTaintPropagation=true,KubeadmBootstrapFormatIgnition=true"

// manager is a Cluster API provider's controller manager.
type manager struct {
	name       string
	command    []string
	configDir  string
	kubeconfig string
	args, env  []string
}

// supportingManagers are all managers but the KubeadmControlPlane one.
func (l *Lab) supportingManagers() []manager {
	source := l.programs.clusterAPI.Dir
	managers := []manager{
		{name: "core", command: []string{l.programs.core}, configDir: filepath.Join(source, "core/config"), kubeconfig: l.Kubeconfig},
		{name: "bootstrap", command: []string{l.programs.bootstrap}, configDir: filepath.Join(source, "bootstrap/kubeadm/config"), kubeconfig: l.Kubeconfig},
	}
	if l.options.Nodes == Simulated {
		managers = append(managers, manager{
			name:       "infrastructure",
			command:    []string{l.programs.inMemory},
			configDir:  filepath.Join(l.programs.clusterAPITest.Dir, "infrastructure/docker/config"),
			kubeconfig: l.Kubeconfig,
			// The same program is the Docker provider: keep it away from the user's Docker.
			env: []string{"POD_IP=127.0.0.1", "DOCKER_HOST=unix://" + filepath.Join(l.Dir, "no-docker.sock")},
		})
	}
	return managers
}

// RestartCore starts Cluster API's core manager anew, with more flags.
func (l *Lab) RestartCore(ctx context.Context, args ...string) error {
	core := l.supportingManagers()[0]
	core.args = args
	if err := l.kill(core.name); err != nil {
		return err
	}
	return l.startManager(ctx, core)
}

func (l *Lab) manifestsOf(m manager) manifests.Provider {
	return manifests.Provider{
		Name:       m.name,
		ConfigDir:  m.configDir,
		WebhookURL: "https://" + loopback(l.port(m.name+" webhook")),
		CABundle:   l.ca.Cert,
	}
}

func (l *Lab) install(ctx context.Context, m manager) error {
	return l.manifestsOf(m).Install(ctx, l.Client)
}

// startManager returns once the manager serves its webhooks. If it never does, it is not left running.
func (l *Lab) startManager(ctx context.Context, m manager) error {
	health := loopback(l.port(m.name + " health"))
	cmd := exec.Command(m.command[0], slices.Concat(m.command[1:], []string{
		"--kubeconfig=" + m.kubeconfig, featureGates,
		fmt.Sprint("--webhook-port=", l.port(m.name+" webhook")), "--webhook-cert-dir=" + l.certDir(),
		"--health-addr=" + health, "--insecure-diagnostics", "--diagnostics-address=" + l.MetricsAddress(m.name),
	}, m.args)...)
	cmd.Env = m.env
	p, err := l.spawn(m.name, cmd)
	if err != nil {
		return err
	}
	if err := p.WaitReady(ctx, answersOK(http.DefaultClient, "http://"+health+"/readyz")); err != nil {
		return errors.Join(fmt.Errorf("starting %s: %w", m.name, err), l.kill(m.name))
	}
	return nil
}

// MetricsAddress returns the host:port where a manager, named as for LogFile, serves /metrics over plain HTTP.
func (l *Lab) MetricsAddress(name string) string { return loopback(l.port(name + " metrics")) }

// ProfilerAddress returns a host:port that is kept free for the controller's --profiler-address.
func (l *Lab) ProfilerAddress() string { return loopback(l.port("profiler")) }
