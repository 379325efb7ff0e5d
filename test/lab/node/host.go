// Package node boots real kubeadm nodes in namespaces, and breaks them on request.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/keelson/keelson/test/lab/cgroup"
	"github.com/keelson/keelson/test/lab/guest"
	"github.com/keelson/keelson/test/lab/process"
	"github.com/keelson/keelson/test/lab/sandbox"
	"github.com/keelson/keelson/test/lab/tools"
)

// Host boots nodes on the sandbox's bridge.
type Host struct {
	// Dir is for the nodes' state, and LogDir for their logs.
	Dir, LogDir string
	// Labnode is the path of that program.
	Labnode string
	// Kubernetes maps each version that a node can run to the directory of its programs.
	Kubernetes map[string]string
	// Etcd returns the path of the etcd that a node of some version runs under an image's tag. It may have to build that first.
	Etcd func(ctx context.Context, version, tag string) (string, error)
	// CloudInit is the directory into which cloud-init is unpacked.
	CloudInit string

	mu          sync.Mutex
	releases    map[Programs]release
	lastAddress netip.Addr
}

// Programs says what a node runs.
type Programs struct {
	// Version is that of Kubernetes. EtcdTag is that of etcd's image, and is empty where kubeadm chooses.
	Version, EtcdTag string
}

// Request describes a node.
type Request struct {
	// Name becomes the host name, and so the Node's name.
	Name       string
	ProviderID string
	Programs
	// UserData is the bootstrap data, for cloud-init.
	UserData []byte
	// HoldEtcd boots the node with its etcd held, until Node.ReleaseEtcd.
	HoldEtcd bool
}

// Boot starts a node and returns at once, while it runs its bootstrap data.
func (h *Host) Boot(ctx context.Context, request Request) (*Node, error) {
	address, release, err := h.allocate(ctx, request.Programs)
	if err != nil {
		return nil, err
	}
	device := fmt.Sprint("node", address.As4()[3])
	n := &Node{Address: address, LogDir: filepath.Join(h.LogDir, request.Name), device: device, binDir: filepath.Join(h.Dir, device)}
	nft, err := exec.LookPath("nft")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(n.LogDir, 0o755), h.linkPrograms(n.binDir, release, nft)); err != nil {
		return nil, err
	}
	if request.HoldEtcd {
		if err := n.holdEtcd(); err != nil {
			return nil, err
		}
	}
	spec, err := json.Marshal(guest.Spec{
		Name:        request.Name,
		ProviderID:  request.ProviderID,
		Address:     netip.PrefixFrom(address, sandbox.Gateway.Bits()),
		Gateway:     sandbox.Gateway.Addr(),
		PodSubnet:   n.podSubnet(),
		BinDir:      n.binDir,
		ProgramDirs: []string{release.binDir, filepath.Dir(release.etcd), filepath.Dir(h.Labnode), filepath.Dir(nft)},
		LogDir:      n.LogDir,
		CNIDir:      findCNI(),
		Images:      release.images,
		PauseImage:  release.pauseImage,
		UserData:    request.UserData,
		CloudInit: []string{
			"env", "PYTHONPATH=" + filepath.Join(h.CloudInit, "usr/lib/python3/dist-packages"),
			tools.Python, filepath.Join(h.CloudInit, "usr/bin/cloud-init"),
		},
	})
	if err != nil {
		return nil, err
	}
	specFile := n.binDir + ".json"
	if err := os.WriteFile(specFile, spec, 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(h.Labnode, specFile)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + n.binDir + ":" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if n.init, err = process.Start(cmd, filepath.Join(n.LogDir, "boot.log")); err != nil {
		return nil, err
	}
	if err := n.attach(ctx); err != nil {
		return nil, errors.Join(err, n.Kill())
	}
	return n, nil
}

// allocate never reuses an address, so that no neighbour cache or etcd member can mistake a new node for an old one.
func (h *Host) allocate(ctx context.Context, programs Programs) (netip.Addr, release, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.releases == nil {
		h.releases, h.lastAddress = map[Programs]release{}, sandbox.Gateway.Addr()
	}
	if _, packed := h.releases[programs]; !packed {
		if _, known := h.Kubernetes[programs.Version]; !known {
			return netip.Addr{}, release{}, fmt.Errorf("real nodes cannot run %q: use one of %v", programs.Version, slices.Sorted(maps.Keys(h.Kubernetes)))
		}
		if err := os.MkdirAll(h.Dir, 0o755); err != nil {
			return netip.Addr{}, release{}, err
		}
		packed, err := h.packRelease(ctx, programs)
		if err != nil {
			return netip.Addr{}, release{}, err
		}
		h.releases[programs] = packed
	}
	address := h.lastAddress.Next()
	if !sandbox.Gateway.Contains(address.Next()) {
		return netip.Addr{}, release{}, fmt.Errorf("the addresses of %s are used up: start a new lab", sandbox.Gateway.Masked())
	}
	h.lastAddress = address
	return address, h.releases[programs], nil
}

func (h *Host) linkPrograms(dir string, release release, nft string) error {
	links := map[string]string{"nft": nft, "systemctl": h.Labnode, "etcd": h.Labnode, guest.PolicyEngine: h.Labnode, guest.RealEtcd: release.etcd}
	for _, name := range tools.KubernetesPrograms {
		links[name] = filepath.Join(release.binDir, name)
	}
	err := os.Mkdir(dir, 0o755)
	for name, target := range links {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, name)))
	}
	return err
}

// attach gives the node its cgroups and then its network device, which is its sign to boot.
func (n *Node) attach(ctx context.Context) error {
	if err := cgroup.Join(sandbox.Name(), n.device, n.init.PID()); err != nil {
		return err
	}
	if err := process.Run(ctx, "ip", "link", "add", n.device, "up", "type", "veth", "peer", "name", "eth0", "netns", strconv.Itoa(n.init.PID())); err != nil {
		return err
	}
	if err := process.Run(ctx, "ip", "route", "add", n.podSubnet().String(), "via", n.Address.String()); err != nil {
		return err
	}
	return n.Heal(ctx)
}

func (n *Node) podSubnet() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, n.Address.As4()[3], 0}), 24)
}
