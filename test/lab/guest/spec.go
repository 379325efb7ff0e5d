// Package guest is what runs inside a real node: its process 1, its boot, and stand-ins for systemd, the pause container and a policy engine.
package guest

import (
	"net/netip"
	"syscall"
)

// Signals to a node's process 1.
const (
	StartKubelet = syscall.SIGUSR1
	StopKubelet  = syscall.SIGUSR2
	Reboot       = syscall.SIGHUP
)

const (
	// ContainerBinDir is where every container sees Spec.BinDir.
	ContainerBinDir = "/opt/lab/bin"
	// RealEtcd is the program in Spec.BinDir that "etcd" turns into.
	RealEtcd = "etcd.real"
	// EtcdHold is a file in Spec.BinDir that keeps etcd from starting for as long as it exists.
	EtcdHold = "etcd.hold"
	// PolicyEngine is a program in ContainerBinDir: an admission webhook that refuses any object with the label ForbiddenLabel.
	PolicyEngine = "policy-engine"
	// ForbiddenLabel is that label.
	ForbiddenLabel = "example.com/forbidden"
	// ToolsImage is on every node, whatever its version. It sleeps, unless it is given a program from ContainerBinDir.
	ToolsImage = "keelson.invalid/tools:lab"
	// NewerToolsImage is the same under another tag.
	NewerToolsImage = "keelson.invalid/tools:newer"
	// QuickProbesDir holds kubeadm patches that probe a starting static Pod every second instead of every ten.
	QuickProbesDir = "/etc/kubernetes/quick-probes"
)

// Spec is all that a node needs to boot. Its paths are the host's.
type Spec struct {
	Name       string
	ProviderID string
	Address    netip.Prefix
	Gateway    netip.Addr
	PodSubnet  netip.Prefix
	// BinDir has a link to each of the node's programs, and ProgramDirs are where those links lead.
	BinDir      string
	ProgramDirs []string
	// LogDir becomes /var/log.
	LogDir string
	// CNIDir holds the CNI plugins.
	CNIDir string
	// Images is an archive of the images that kubeadm asks for, and PauseImage the name of one of them.
	Images     string
	PauseImage string
	// CloudInit is the command that runs cloud-init, and UserData the Machine's bootstrap data.
	CloudInit []string
	UserData  []byte
}
