package tools

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/test/lab/process"
)

// KubernetesPrograms are the programs in each directory that Kubernetes returns.
var KubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubeadm", "kubectl", "kubelet"}

// Kubernetes returns a directory that holds KubernetesPrograms at a version such as v1.34.3. It tries
// the cache, PATH, conda-forge and the official release, in that order. A minor that has no package is built.
func (t *Toolbox) Kubernetes(ctx context.Context, version string) (string, error) {
	name := "kubernetes-" + version
	if !exists(filepath.Join(t.CacheDir, name, ".complete")) {
		if dir, found := onPath(ctx, version); found {
			return dir, nil
		}
	}
	parsed, err := semver.ParseTolerant(version)
	if err != nil {
		return "", err
	}
	dir, err := t.ensure(ctx, name, func(dir string) error {
		if parsed.Minor > newestPackagedMinor {
			return t.slowly("building Kubernetes "+version, func() error { return t.buildKubernetes(ctx, parsed, dir) })
		}
		if conda, found := findConda(); found {
			err := t.slowly("installing Kubernetes "+version+" from conda-forge", func() error {
				return installFromConda(ctx, conda, version, dir)
			})
			if err == nil || ctx.Err() != nil {
				return err
			}
			t.Progress.Printf("%v; trying the official release", err)
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
		return t.slowly("downloading Kubernetes "+version, func() error {
			return t.downloadRelease(ctx, version, filepath.Join(dir, "bin"))
		})
	})
	if err != nil {
		return "", fmt.Errorf("%w; to go on without it, put %s of %s in one directory on PATH", err, strings.Join(KubernetesPrograms, ", "), version)
	}
	return filepath.Join(dir, "bin"), nil
}

func onPath(ctx context.Context, version string) (string, bool) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && holdsKubernetes(ctx, dir, version) {
			return dir, true
		}
	}
	return "", false
}

func holdsKubernetes(ctx context.Context, dir, version string) bool {
	if slices.ContainsFunc(KubernetesPrograms, func(name string) bool { return !exists(filepath.Join(dir, name)) }) {
		return false
	}
	out, err := process.Output(exec.CommandContext(ctx, filepath.Join(dir, "kubeadm"), "version", "-o", "short"))
	return err == nil && out == version
}

func installFromConda(ctx context.Context, conda, version, prefix string) error {
	pin := "==" + strings.TrimPrefix(version, "v")
	if err := condaCreate(ctx, conda, prefix, "kubernetes-server"+pin, "kubernetes-client"+pin); err != nil {
		return err
	}
	if !holdsKubernetes(ctx, filepath.Join(prefix, "bin"), version) {
		return fmt.Errorf("the packages lack one of %s at %s", strings.Join(KubernetesPrograms, ", "), version)
	}
	return nil
}

func (t *Toolbox) downloadRelease(ctx context.Context, version, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range KubernetesPrograms {
		url := fmt.Sprintf("%s/%s/bin/linux/%s/%s", t.ReleaseURL, version, runtime.GOARCH, name)
		if err := downloadChecked(ctx, url, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// downloadChecked makes the file executable only once it matches its published checksum.
func downloadChecked(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := fetch(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(fetch(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return errors.Join(fmt.Errorf("%s has checksum %s, but %s is published", url, got, want), os.Remove(path))
	}
	return os.Chmod(path, 0o755)
}

func fetch(ctx context.Context, url string, to io.Writer) (err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
