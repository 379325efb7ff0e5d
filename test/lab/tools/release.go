package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/keelson/keelson/test/lab/process"
)

// ReleasedCommit is the last release of Keelson, from which users upgrade.
const ReleasedCommit = "94f7721"

// Release builds the manager of ReleasedCommit once. It returns the program's path, and the directory of its source.
func (t *Toolbox) Release(ctx context.Context) (program, source string, err error) {
	dir, err := t.ensure(ctx, "keelson-"+ReleasedCommit, func(dir string) error {
		if err := os.MkdirAll(filepath.Join(dir, "source"), 0o755); err != nil {
			return err
		}
		archive := filepath.Join(dir, "source.tar")
		if err := process.Run(ctx, "git", "-C", t.RepoDir, "archive", "-o", archive, ReleasedCommit); err != nil {
			return fmt.Errorf("the released manager is built from commit %s, which needs a clone with its history (git fetch --unshallow): %w", ReleasedCommit, err)
		}
		if err := process.Run(ctx, "tar", "-xf", archive, "-C", filepath.Join(dir, "source")); err != nil {
			return err
		}
		return t.slowly("building the released manager", func() error {
			_, err := goCommand(ctx, filepath.Join(dir, "source"), "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(dir, "manager"), "./controlplane/cmd/manager")
			return err
		})
	})
	return filepath.Join(dir, "manager"), filepath.Join(dir, "source"), err
}
