package node

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/keelson/keelson/test/lab/guest"
	"github.com/keelson/keelson/test/lab/process"
)

// release is what a node of one Kubernetes version boots from.
type release struct {
	binDir, etcd, images, pauseImage string
}

// packRelease writes an archive with one small image under each name that this kubeadm asks for. A node
// whose kubeadm is told to run another version finds no image, as it would with no registry in reach.
func (h *Host) packRelease(ctx context.Context, version string) (release, error) {
	etcd, err := h.Etcd(ctx, version)
	if err != nil {
		return release{}, err
	}
	r := release{binDir: h.Kubernetes[version], etcd: etcd, images: filepath.Join(h.Dir, version+".tar")}
	out, err := process.Output(exec.CommandContext(ctx, filepath.Join(r.binDir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version))
	if err != nil {
		return r, err
	}
	names := strings.Fields(out)
	for _, name := range slices.Clone(names) {
		switch repository, _, _ := strings.Cut(name, ":"); filepath.Base(repository) {
		case "pause":
			r.pauseImage = name
		case "kube-proxy":
			// Its DaemonSet has one version for all nodes, also in the middle of an upgrade.
			for other := range h.Kubernetes {
				if other != version {
					names = append(names, repository+":"+other)
				}
			}
		}
	}
	if r.pauseImage == "" {
		return r, fmt.Errorf("kubeadm %s lists no pause image: %v", version, names)
	}
	return r, PackImage(r.images, h.Labnode, "pause", names...)
}

// PackImage writes an archive of an image that runs one static program, as /entrypoint, and has the given names.
func PackImage(archive, program, entrypoint string, names ...string) error {
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	// kube-proxy's Pod names its program by this path.
	layer, err := tarOf(map[string][]byte{entrypoint: content}, tar.Header{Name: "usr/local/bin/kube-proxy", Typeflag: tar.TypeSymlink, Linkname: guest.ContainerBinDir + "/kube-proxy"})
	if err != nil {
		return err
	}
	tags, err := json.Marshal(names)
	if err != nil {
		return err
	}
	image, err := tarOf(map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": fmt.Appendf(nil, `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": %s}]`, tags),
		"config.json": fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=%s"], "Entrypoint": ["/%s"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, guest.ContainerBinDir, entrypoint, sha256.Sum256(layer)),
	})
	if err != nil {
		return err
	}
	return os.WriteFile(archive, image, 0o600)
}

func tarOf(files map[string][]byte, links ...tar.Header) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for name, content := range files {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	for _, link := range links {
		if err := archive.WriteHeader(&link); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}
