// Package sandbox runs this program again as process 1 of new network, pid and mount namespaces.
// The network has one bridge and no route out, and when that process ends the kernel ends everything in it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelson/keelson/test/lab/cgroup"
	"github.com/keelson/keelson/test/lab/process"
)

// Bridge is the network device that nodes attach to.
const Bridge = "lab0"

// Gateway is the bridge's own address, and the subnet of the nodes.
var Gateway = netip.MustParsePrefix("10.77.0.1/24")

const nameVariable = "KEELSON_LAB_SANDBOX"

// Inside reports whether this process is a sandbox's process 1.
func Inside() bool { return Name() != "" && os.Getpid() == 1 }

// Name returns the sandbox's name, which is also that of the cgroup above its nodes.
func Name() string { return os.Getenv(nameVariable) }

// Run executes this program with the same arguments in a new sandbox, and returns its exit code.
// The end of the context asks it to stop.
func Run(ctx context.Context) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 1, err
	}
	name := fmt.Sprint("keelson-lab-", os.Getpid())
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(slices.DeleteFunc(os.Environ(), namesProxy), nameVariable+"="+name)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		Pdeathsig:  syscall.SIGKILL,
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 1, fmt.Errorf("creating namespaces, which in a container takes a privileged one: %w", err)
	}
	code := cmd.ProcessState.ExitCode()
	if code < 0 {
		code, err = 1, fmt.Errorf("the sandbox ended: %s", cmd.ProcessState)
	}
	// From outside, so that it happens even after a panic or a test timeout.
	return code, errors.Join(err, cgroup.Remove(name))
}

// namesProxy matches the variables that would send traffic for the nodes to an unreachable proxy.
func namesProxy(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}

// Setup is called once inside the sandbox, to give it its own /proc and its network.
// It returns this process's id as the host sees it, for nsenter.
func Setup(ctx context.Context) (hostPID string, err error) {
	if !Inside() {
		return "", errors.New("real nodes run only inside the lab's namespaces: use lab.Run or lab.Main")
	}
	if hostPID, err = os.Readlink("/proc/self"); err != nil {
		return "", err
	}
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return "", fmt.Errorf("detaching from the host's mounts: %w", err)
	}
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return "", fmt.Errorf("mounting /proc: %w", err)
	}
	for _, args := range [][]string{
		{"link", "set", "lo", "up"},
		// A bridge with no address of its own takes one from a port, and changes it as nodes come and go.
		{"link", "add", Bridge, "address", "02:00:00:00:00:01", "up", "type", "bridge"},
		{"address", "add", Gateway.String(), "dev", Bridge},
	} {
		if err := process.Run(ctx, "ip", args...); err != nil {
			return "", err
		}
	}
	// Between the nodes' Pods. The setting is this network namespace's own.
	return hostPID, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}
