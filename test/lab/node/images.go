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
	binDir, images, pauseImage string
}

// packRelease writes an archive with one small image under each name that this kubeadm asks for. A node
// whose kubeadm is told to run another version finds no image, as it would with no registry in reach.
func packRelease(ctx context.Context, version, binDir, pauseProgram, archive string) (release, error) {
	out, err := process.Output(exec.CommandContext(ctx, filepath.Join(binDir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version))
	if err != nil {
		return release{}, err
	}
	names := strings.Fields(out)
	pause := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "/pause:") })
	if pause < 0 {
		return release{}, fmt.Errorf("kubeadm %s lists no pause image: %v", version, names)
	}
	program, err := os.ReadFile(pauseProgram)
	if err != nil {
		return release{}, err
	}
	layer, err := tarOf(map[string][]byte{"pause": program})
	if err != nil {
		return release{}, err
	}
	tags, err := json.Marshal(names)
	if err != nil {
		return release{}, err
	}
	image, err := tarOf(map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": fmt.Appendf(nil, `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": %s}]`, tags),
		"config.json": fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=%s"], "Entrypoint": ["/pause"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, guest.ContainerBinDir, sha256.Sum256(layer)),
	})
	if err != nil {
		return release{}, err
	}
	return release{binDir: binDir, images: archive, pauseImage: names[pause]}, os.WriteFile(archive, image, 0o600)
}

func tarOf(files map[string][]byte) ([]byte, error) {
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
	err := archive.Close()
	return buffer.Bytes(), err
}
