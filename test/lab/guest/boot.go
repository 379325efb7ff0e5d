package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keelson/keelson/test/lab/process"
)

// boot sets the node up, runs its bootstrap data, and then keeps its kubelet running.
func boot(specFile string) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, StartKubelet, StopKubelet, Reboot)
	data, err := os.ReadFile(specFile)
	if err != nil {
		return err
	}
	var spec Spec
	if err := json.Unmarshal(data, &spec); err != nil {
		return err
	}
	for _, step := range []func(Spec) error{isolateFiles, installKubeadm, configureNetwork, writeQuickProbes, startContainerd, startCloudInit} {
		if err := step(spec); err != nil {
			return err
		}
	}
	return superviseKubelet(spec, signals)
}

// installKubeadm puts kubeadm where an image would have it.
func installKubeadm(spec Spec) error {
	const usual = "/usr/local/bin/kubeadm"
	program, err := os.Readlink(filepath.Join(spec.BinDir, "kubeadm"))
	return errors.Join(err, os.RemoveAll(usual), os.Symlink(program, usual))
}

// reboot kills every other process of the node at once, and starts containerd again. The node's files stay.
func reboot() error {
	// The node has a pid namespace of its own, and in that this spares only process 1 and the caller.
	if err := syscall.Kill(-1, syscall.SIGKILL); err != nil {
		return err
	}
	log.Print("rebooting")
	_, err := process.Start(exec.Command("containerd"), "/var/log/containerd.log")
	return err
}

func configureNetwork(spec Spec) error {
	if err := syscall.Sethostname([]byte(spec.Name)); err != nil {
		return fmt.Errorf("setting the host name %q: %w", spec.Name, err)
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf(
		"link set lo up\naddress add %s dev eth0\nlink set eth0 up\nroute add default via %s\n", spec.Address, spec.Gateway))
	if _, err := process.Output(ip); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
		writeText("/etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", spec.Address.Addr(), spec.Name)),
		writeText("/etc/resolv.conf", ""),
		writeText("/etc/cni/net.d/10-lab.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "lab", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "%s"}}]}`, spec.PodSubnet)),
	)
}

func writeQuickProbes(Spec) error {
	const patch = `{"spec": {"containers": [{"name": %q, "startupProbe": {"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 300}}]}}`
	var err error
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		err = errors.Join(err, writeText(filepath.Join(QuickProbesDir, component+".json"), fmt.Sprintf(patch, component)))
	}
	return err
}

// superviseKubelet does what systemd would: it obeys start and stop, and restarts a kubelet that exits.
func superviseKubelet(spec Spec, signals <-chan os.Signal) error {
	var kubelet *process.Process
	for tick := time.Tick(time.Second); ; {
		select {
		case received := <-signals:
			if kubelet != nil {
				if err := kubelet.Kill(); err != nil {
					return err
				}
				kubelet = nil
			}
			if received == StopKubelet {
				continue
			}
			if received == Reboot {
				if err := reboot(); err != nil {
					return err
				}
			}
		case <-tick:
			if kubelet == nil || kubelet.Err() == nil {
				continue
			}
		}
		log.Print("starting the kubelet")
		var err error
		if kubelet, err = process.Start(kubeletCommand(spec), "/var/log/kubelet.log"); err != nil {
			return err
		}
	}
}

func kubeletCommand(spec Spec) *exec.Cmd {
	return exec.Command("sh", "-c", `. /var/lib/kubelet/kubeadm-flags.env && exec kubelet $KUBELET_KUBEADM_ARGS "$@"`, "sh",
		"--config=/var/lib/kubelet/config.yaml",
		"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf", "--kubeconfig=/etc/kubernetes/kubelet.conf",
		"--provider-id="+spec.ProviderID, "--node-ip="+spec.Address.Addr().String(),
		// The node shares its kernel, memory and disk with the host, so it must not manage them.
		"--cgroup-driver=cgroupfs", "--cgroups-per-qos=false", "--enforce-node-allocatable=", "--oom-score-adj=0",
		"--eviction-hard=", "--image-gc-high-threshold=100", "--fail-swap-on=false", "--make-iptables-util-chains=false",
		// From 1.35 on, a kubelet refuses a host with cgroup v1 unless it is told not to.
		"--fail-cgroupv1=false",
		"--node-status-update-frequency=4s", "--file-check-frequency=2s", "--sync-frequency=10s",
	)
}

// writeText replaces a file, which may be a link that leads out of the node's private directories.
func writeText(path, content string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
