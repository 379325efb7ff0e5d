package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/keelson/keelson/test/lab/cgroup"
	"github.com/keelson/keelson/test/lab/guest"
	"github.com/keelson/keelson/test/lab/process"
	"github.com/keelson/keelson/test/lab/sandbox"
)

// Node is a booted real node.
type Node struct {
	// Address is the node's address on the bridge.
	Address netip.Addr
	// LogDir is the node's /var/log: boot.log, bootstrap.log, containerd.log, kubelet.log and pods/.
	LogDir string

	device, binDir string
	init           *process.Process
	killed         atomic.Bool
}

// Crashed returns an error if the node has halted without being killed.
func (n *Node) Crashed() error {
	if err := n.init.Err(); !n.killed.Load() {
		return err
	}
	return nil
}

// Kill ends every process of the node at once, as a power cut would. The node cannot come back.
func (n *Node) Kill() error {
	if n.killed.Swap(true) {
		return nil
	}
	if err := n.init.Kill(); err != nil {
		return err
	}
	return cgroup.Remove(filepath.Join(sandbox.Name(), n.device))
}

// CutOff drops all traffic to and from the node, which keeps running.
func (n *Node) CutOff(ctx context.Context) error {
	return process.Run(ctx, "ip", "link", "set", n.device, "nomaster")
}

// Heal undoes CutOff.
func (n *Node) Heal(ctx context.Context) error {
	return process.Run(ctx, "ip", "link", "set", n.device, "master", sandbox.Bridge)
}

// HideEtcd has the node drop what comes to etcd's client port from any host but those given, until ShowEtcd.
func (n *Node) HideEtcd(ctx context.Context, except ...netip.Addr) error {
	allowed := []string{"127.0.0.1"}
	for _, address := range except {
		allowed = append(allowed, address.String())
	}
	const rules = "table ip firewall { chain input { type filter hook input priority 0; ip saddr != { %s } tcp dport 2379 drop; }; }"
	return n.nft(ctx, fmt.Sprintf(rules, strings.Join(allowed, ", ")))
}

// ShowEtcd undoes HideEtcd.
func (n *Node) ShowEtcd(ctx context.Context) error { return n.nft(ctx, "delete table ip firewall") }

func (n *Node) nft(ctx context.Context, command string) error {
	return process.Run(ctx, "nsenter", "--net", "--target", strconv.Itoa(n.init.PID()), "nft", command)
}

// StopKubelet stops only the kubelet. Its containers run on, but nothing can port-forward to them.
func (n *Node) StopKubelet() error { return n.init.Signal(guest.StopKubelet) }

// StartKubelet undoes StopKubelet.
func (n *Node) StartKubelet() error { return n.init.Signal(guest.StartKubelet) }

// FreezeEtcd suspends etcd: it accepts connections and answers none. The kubelet restarts it after a few minutes.
func (n *Node) FreezeEtcd() error { return n.signal(guest.RealEtcd, syscall.SIGSTOP) }

// ThawEtcd undoes FreezeEtcd.
func (n *Node) ThawEtcd() error { return n.signal(guest.RealEtcd, syscall.SIGCONT) }

// KillEtcd kills etcd and holds it down. The kubelet restarts the container, but etcd waits for ReleaseEtcd.
func (n *Node) KillEtcd() error {
	if err := n.holdEtcd(); err != nil {
		return err
	}
	return n.signal(guest.RealEtcd, syscall.SIGKILL)
}

// ReleaseEtcd lets a held etcd start.
func (n *Node) ReleaseEtcd() error { return os.Remove(filepath.Join(n.binDir, guest.EtcdHold)) }

func (n *Node) holdEtcd() error {
	return os.WriteFile(filepath.Join(n.binDir, guest.EtcdHold), nil, 0o644)
}

// Reboot kills every process of the node at once, and starts its container runtime and its kubelet again.
func (n *Node) Reboot() error { return n.init.Signal(guest.Reboot) }

// KillHelper kills keelson-node, which the kubelet then starts again.
func (n *Node) KillHelper() error { return n.signal("keelson-node", syscall.SIGKILL) }

// Path returns where the host sees one of the node's files.
func (n *Node) Path(file string) string {
	return filepath.Join("/proc", strconv.Itoa(n.init.PID()), "root", file)
}

// signal finds a program of the node by its name and its network namespace.
func (n *Node) signal(program string, signal syscall.Signal) error {
	network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", n.init.PID()))
	if err != nil {
		return fmt.Errorf("the node at %s is not running: %w", n.Address, err)
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		pid, pidErr := strconv.Atoi(entry.Name())
		name, nameErr := os.ReadFile(filepath.Join("/proc", entry.Name(), "comm"))
		its, networkErr := os.Readlink(filepath.Join("/proc", entry.Name(), "ns/net"))
		if errors.Join(pidErr, nameErr, networkErr) == nil && its == network && strings.TrimSpace(string(name)) == program {
			return syscall.Kill(pid, signal)
		}
	}
	return fmt.Errorf("no %s runs on the node at %s", program, n.Address)
}
