package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/keelson/keelson/test/lab/process"
)

const (
	baseSpecFile  = "/etc/containerd/base-spec.json"
	protocolsFile = "/etc/protocols"
)

// protocols lets nft print a protocol by name. Given a number, a kube-proxy that restarts takes its own rules for stale, and deletes them.
const protocols = "tcp 6\nudp 17\nsctp 132\n"

const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = %q
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  base_runtime_spec = %q
[plugins."io.containerd.internal.v1.opt"]
  path = "/var/lib/containerd/opt"
`

func startContainerd(spec Spec) error {
	if err := errors.Join(writeText(protocolsFile, protocols), writeBaseSpec(spec)); err != nil {
		return err
	}
	if err := writeText("/etc/containerd/config.toml", fmt.Sprintf(containerdConfig, spec.PauseImage, spec.CNIDir, baseSpecFile)); err != nil {
		return err
	}
	containerd, err := process.Start(exec.Command("containerd"), "/var/log/containerd.log")
	if err != nil {
		return err
	}
	return containerd.WaitReady(context.Background(), func(ctx context.Context) error {
		if _, err := os.Stat("/run/containerd/containerd.sock"); err != nil {
			return err
		}
		return process.Run(ctx, "ctr", "--namespace=k8s.io", "images", "import", spec.Images)
	})
}

// writeBaseSpec mounts the node's programs, and the host's libraries for them, into every container.
// The images can then be nearly empty: no node unpacks anything, and all share one copy in memory.
func writeBaseSpec(spec Spec) error {
	defaults, err := process.Output(exec.Command("ctr", "oci", "spec"))
	if err != nil {
		return err
	}
	var base map[string]any
	if err := json.Unmarshal([]byte(defaults), &base); err != nil {
		return err
	}
	mounts, hasMounts := base["mounts"].([]any)
	settings, hasSettings := base["process"].(map[string]any)
	if !hasMounts || !hasSettings {
		return errors.New("ctr oci spec printed no mounts or no process")
	}
	// The default of 1024 open files is too few for an API server.
	delete(settings, "rlimits")
	bind := func(source, destination string) {
		mounts = append(mounts, map[string]any{"type": "bind", "source": source, "destination": destination, "options": []string{"rbind", "ro"}})
	}
	for _, dir := range append([]string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"}, spec.ProgramDirs...) {
		if exists(dir) {
			bind(dir, dir)
		}
	}
	bind(spec.BinDir, ContainerBinDir)
	bind(protocolsFile, protocolsFile)
	base["mounts"] = mounts
	data, err := json.Marshal(base)
	if err != nil {
		return err
	}
	return writeText(baseSpecFile, string(data))
}
