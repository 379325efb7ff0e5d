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
func (h *Host) packRelease(ctx context.Context, programs Programs) (release, error) {
	r := release{binDir: h.Kubernetes[programs.Version], images: filepath.Join(h.Dir, programs.Version+programs.EtcdTag+".tar")}
	images, err := KubeadmImages(ctx, r.binDir, programs.Version)
	if err != nil {
		return r, err
	}
	if programs.EtcdTag != "" {
		images["etcd"] = Image{Repository: images["etcd"].Repository, Tag: programs.EtcdTag}
	}
	if r.etcd, err = h.Etcd(ctx, programs.Version, images["etcd"].Tag); err != nil {
		return r, err
	}
	r.pauseImage = images["pause"].String()
	names := []string{guest.ToolsImage, guest.NewerToolsImage}
	for _, image := range images {
		names = append(names, image.String())
	}
	// kube-proxy's DaemonSet has one version for all nodes, also in the middle of an upgrade.
	for other := range h.Kubernetes {
		if other != programs.Version {
			names = append(names, Image{Repository: images["kube-proxy"].Repository, Tag: other}.String())
		}
	}
	return r, PackImage(r.images, h.Labnode, "pause", names...)
}

// Image is the name of a container image.
type Image struct{ Repository, Tag string }

func (i Image) String() string { return i.Repository + ":" + i.Tag }

// KubeadmImages returns the images that the kubeadm in a directory asks for, by the last part of their repositories.
func KubeadmImages(ctx context.Context, binDir, version string) (map[string]Image, error) {
	list := exec.CommandContext(ctx, filepath.Join(binDir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version)
	out, err := process.Output(list)
	images := map[string]Image{}
	for name := range strings.FieldsSeq(out) {
		repository, tag, _ := strings.Cut(name, ":")
		images[filepath.Base(repository)] = Image{Repository: repository, Tag: tag}
	}
	return images, err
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
