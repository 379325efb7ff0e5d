package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/keelson/keelson/test/lab/process"
)

// Python is the interpreter that the distribution's cloud-init is packaged for.
const Python = "/usr/bin/python3"

// CloudInit returns a directory into which the distribution's cloud-init and its Python libraries are unpacked.
// Installed, it would run at the host's next boot.
func (t *Toolbox) CloudInit(ctx context.Context) (string, error) {
	dir, err := t.ensure(ctx, "cloud-init", func(dir string) error {
		return t.slowly("unpacking cloud-init", func() error { return unpackCloudInit(ctx, dir) })
	})
	if err != nil {
		return "", fmt.Errorf("real nodes boot with the cloud-init of Debian or Ubuntu: run apt-get update, and try again: %w", err)
	}
	return dir, nil
}

func unpackCloudInit(ctx context.Context, dir string) error {
	needed, err := process.Output(exec.CommandContext(ctx, "apt-cache", "depends", "--recurse", "--important", "cloud-init"))
	if err != nil {
		return err
	}
	download := exec.CommandContext(ctx, "apt-get", "download", "cloud-init")
	for name := range strings.SplitSeq(needed, "\n") {
		if strings.HasPrefix(name, "python3-") && name != "python3-minimal" {
			download.Args = append(download.Args, name)
		}
	}
	download.Dir = filepath.Join(dir, "packages")
	if err := os.MkdirAll(download.Dir, 0o755); err != nil {
		return err
	}
	if _, err := process.Output(download); err != nil {
		return err
	}
	packages, _ := filepath.Glob(filepath.Join(download.Dir, "*.deb")) // The pattern is sound.
	for _, file := range packages {
		if err := process.Run(ctx, "dpkg-deb", "--extract", file, dir); err != nil {
			return err
		}
	}
	// A node sees this directory read-only, and would compile every module at each of cloud-init's four starts.
	return process.Run(ctx, Python, "-m", "compileall", "-q", filepath.Join(dir, "usr/lib/python3/dist-packages"))
}
