package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// EtcdModule has the etcd server.
const EtcdModule = "go.etcd.io/etcd/server/v3"

// OldEtcd is of the minor that kubeadm installs up to Kubernetes 1.33.
const OldEtcd = "v3.5.24"

// Etcd returns the path of etcd at a version such as v3.5.21, built from its Go module. Conda-forge has none after 3.4.
func (t *Toolbox) Etcd(ctx context.Context, version string) (string, error) {
	pinned, err := t.Module(ctx, EtcdModule)
	if err != nil {
		return "", err
	}
	if version == pinned.Version {
		return t.BuildPinned(ctx, pinned, ".", "etcd", "etcd")
	}
	dir, err := t.ensure(ctx, "etcd-"+version, func(dir string) error {
		// go install refuses etcd's module for its replace directives, so an empty module requires it instead.
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module build\n\nrequire %s %s\n", EtcdModule, version), 0o644); err != nil {
			return err
		}
		return t.slowly("building etcd "+version, func() error {
			_, err := goCommand(ctx, dir, "build", "-mod=mod", "-buildvcs=false", "-ldflags=-s -w", "-o", "etcd", EtcdModule)
			return err
		})
	})
	return filepath.Join(dir, "etcd"), err
}
