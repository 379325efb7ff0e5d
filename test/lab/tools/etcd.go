package tools

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// EtcdModule has the etcd server.
const EtcdModule = "go.etcd.io/etcd/server/v3"

// OldEtcd is of the minor that kubeadm installs up to Kubernetes 1.33, and new enough to be upgraded from.
const OldEtcd = "v3.5.32"

// Etcd returns the path of etcd at a version such as v3.5.21, built from its Go module. Conda-forge has none after 3.4.
func (t *Toolbox) Etcd(ctx context.Context, version string) (string, error) {
	pinned, err := t.Module(ctx, EtcdModule)
	if err != nil {
		return "", err
	}
	if version == pinned.Version {
		return t.BuildPinned(ctx, pinned, ".", "etcd", "etcd")
	}
	return t.buildAlone(ctx, "etcd", EtcdModule, version)
}

// EtcdTool returns the path of etcdctl or etcdutl, at the version of the pinned server.
func (t *Toolbox) EtcdTool(ctx context.Context, name string) (string, error) {
	pinned, err := t.Module(ctx, EtcdModule)
	if err != nil {
		return "", err
	}
	return t.buildAlone(ctx, name, etcdToolModule(name), pinned.Version)
}

// FetchEtcd lets some versions of etcd, and both tools, be built with no network. Each takes minutes, and most stories need few.
func (t *Toolbox) FetchEtcd(ctx context.Context, versions ...string) error {
	pinned, err := t.Module(ctx, EtcdModule)
	if err != nil {
		return err
	}
	for _, version := range versions {
		_, failure := t.fetchAlone(ctx, "etcd", EtcdModule, version)
		err = errors.Join(err, failure)
	}
	for _, name := range []string{"etcdctl", "etcdutl"} {
		_, failure := t.fetchAlone(ctx, name, etcdToolModule(name), pinned.Version)
		err = errors.Join(err, failure)
	}
	return err
}

func etcdToolModule(name string) string { return "go.etcd.io/etcd/" + name + "/v3" }

// fetchAlone returns the directory of an empty module that requires one program. The program cannot be built with the
// lab's own dependencies, and go install refuses etcd's modules for their replace directives.
func (t *Toolbox) fetchAlone(ctx context.Context, name, module, version string) (string, error) {
	return t.ensure(ctx, name+"-"+version+"-module", func(dir string) error {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module build\n"), 0o644)); err != nil {
			return err
		}
		_, err := goCommand(ctx, dir, "get", module+"@"+version)
		return err
	})
}

func (t *Toolbox) buildAlone(ctx context.Context, name, module, version string) (string, error) {
	dir, err := t.ensure(ctx, name+"-"+version, func(dir string) error {
		source, err := t.fetchAlone(ctx, name, module, version)
		if err != nil {
			return err
		}
		return t.slowly("building "+name+" "+version, func() error {
			_, err := goCommand(ctx, source, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(dir, name), module)
			return err
		})
	})
	return filepath.Join(dir, name), err
}
