package tools

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/keelson/keelson/test/lab/process"
)

// condaPackages has the package of each program that Program can install.
var condaPackages = map[string]string{"weed": "seaweedfs=4.18", "age": "age", "zstd": "zstd"}

// Program returns the path of weed, age or zstd, from PATH or else from conda-forge.
func (t *Toolbox) Program(ctx context.Context, name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	dir, err := t.ensure(ctx, name, func(dir string) error {
		conda, found := findConda()
		if !found {
			return fmt.Errorf("this needs the program %s: put it on PATH, or install micromamba", name)
		}
		return t.slowly("installing "+name+" from conda-forge", func() error { return condaCreate(ctx, conda, dir, condaPackages[name]) })
	})
	return filepath.Join(dir, "bin", name), err
}

func findConda() (string, bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func condaCreate(ctx context.Context, conda, prefix string, packages ...string) error {
	return process.Run(ctx, conda, append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, packages...)...)
}
