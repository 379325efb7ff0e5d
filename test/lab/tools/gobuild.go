package tools

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson/keelson/test/lab/process"
)

// Module is a Go module at the version that test/go.mod pins.
type Module struct {
	Path, Version, Dir string
}

// Module downloads a dependency of the test module, or any PATH@VERSION, if need be, and describes it.
func (t *Toolbox) Module(ctx context.Context, path string) (Module, error) {
	var module Module
	err := t.slowly("downloading "+path, func() error {
		out, err := goCommand(ctx, filepath.Join(t.RepoDir, "test"), "mod", "download", "-json", path)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return json.Unmarshal([]byte(out), &module)
	})
	return module, err
}

// BuildPinned builds the main package in a directory of module once per version, and returns the
// program's path. Its label names it in the cache, and its file is called name.
func (t *Toolbox) BuildPinned(ctx context.Context, module Module, packageDir, label, name string) (string, error) {
	dir, err := t.ensure(ctx, label+"-"+module.Version, func(dir string) error {
		return t.build(ctx, "test", filepath.Join(module.Path, packageDir), filepath.Join(dir, name))
	})
	return filepath.Join(dir, name), err
}

// BuildLocal builds a main package of this repository from its current source, and returns the program's path.
// The module's directory is relative to the repository, and the package's to the module.
func (t *Toolbox) BuildLocal(ctx context.Context, moduleDir, packageDir string, flags ...string) (string, error) {
	tree := sha256.Sum256([]byte(t.RepoDir + strings.Join(flags, " ")))
	program := filepath.Join(t.CacheDir, fmt.Sprintf("tree-%x", tree[:4]), filepath.Base(packageDir))
	return program, t.build(ctx, moduleDir, "./"+packageDir, program, flags...)
}

// DownloadModules fetches all that a build in this repository can need, for a lab that is about to lose its network.
func (t *Toolbox) DownloadModules(ctx context.Context) error {
	return t.slowly("downloading Go modules", func() (err error) {
		for _, moduleDir := range []string{".", "test", "hack"} {
			_, failure := goCommand(ctx, filepath.Join(t.RepoDir, moduleDir), "mod", "download")
			err = errors.Join(err, failure)
		}
		return err
	})
}

// Make runs a target of the repository's Makefile.
func (t *Toolbox) Make(ctx context.Context, target string, variables ...string) error {
	return t.slowly("running make "+target, func() error {
		return process.Run(ctx, "make", append([]string{"-C", t.RepoDir, target}, variables...)...)
	})
}

func (t *Toolbox) build(ctx context.Context, moduleDir, pkg, program string, flags ...string) error {
	return t.slowly("building "+pkg, func() error {
		// Without the VCS stamp, a commit that leaves the source alone causes no new link.
		_, err := goCommand(ctx, filepath.Join(t.RepoDir, moduleDir), slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}, flags, []string{pkg})...)
		return err
	})
}

func goCommand(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	if cmd.Err != nil {
		return "", fmt.Errorf("the lab needs the Go toolchain on PATH: %w", cmd.Err)
	}
	cmd.Dir = dir
	cgo := "CGO_ENABLED=0"
	if slices.Contains(args, "-race") {
		cgo = "CGO_ENABLED=1"
	}
	cmd.Env = append(os.Environ(), cgo)
	return process.Output(cmd)
}
