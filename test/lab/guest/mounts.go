package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/keelson/keelson/test/lab/cgroup"
)

// kubeletSysctls are machine-wide settings that the kubelet writes unless they have these values.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// isolateFiles gives the node private copies, in memory, of all that it writes to, and makes the host's root read-only for it.
func isolateFiles(spec Spec) error {
	for _, step := range []func() error{
		func() error { return mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "") },
		func() error { return mount("proc", "/proc", "proc", 0, "") },
		cgroup.MountOwn,
		func() error { return mount(spec.LogDir, "/var/log", "", syscall.MS_BIND, "") },
		func() error { return mount("tmpfs", "/run", "tmpfs", 0, "") },
		func() error { return mount("tmpfs", "/var/lib", "tmpfs", 0, "") },
		func() error { return overlay("/etc") },
		func() error { return overlay("/usr/libexec") },
		func() error { return overlay("/usr/local/bin") },
		func() error { return overlay("/home") },
		provideModulesDir,
		shieldSysctls,
		func() error { return mount("", "/", "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, "") },
		func() error { return mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, "") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return errors.Join(
		// The host may be a Kubernetes node itself.
		os.RemoveAll("/etc/kubernetes"), os.RemoveAll("/etc/cni"),
		os.Mkdir("/run/tmp", 0o777), os.Setenv("TMPDIR", "/run/tmp"), os.Setenv("HOME", "/run/tmp"),
	)
}

func overlay(dir string) error {
	upper, work := filepath.Join("/run/overlay", dir, "upper"), filepath.Join("/run/overlay", dir, "work")
	if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755)); err != nil {
		return err
	}
	return mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work))
}

// provideModulesDir makes a directory that kube-proxy's Pod mounts, and that a kernel without modules lacks.
func provideModulesDir() error {
	if exists("/lib/modules") {
		return nil
	}
	lib, err := filepath.EvalSymlinks("/lib")
	if err != nil {
		return err
	}
	if err := overlay(lib); err != nil {
		return err
	}
	return os.Mkdir("/lib/modules", 0o755)
}

// shieldSysctls covers each setting with a plain file, so that the host keeps its own value.
func shieldSysctls() error {
	for name, value := range kubeletSysctls {
		setting := filepath.Join("/proc/sys", name)
		if !exists(setting) {
			continue
		}
		standIn := filepath.Join("/run/sysctl", strings.ReplaceAll(name, "/", "."))
		if err := writeText(standIn, value+"\n"); err != nil {
			return err
		}
		if err := mount(standIn, setting, "", syscall.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %q on %s: %w", source, target, err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
