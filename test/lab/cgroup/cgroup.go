// Package cgroup gives each real node control groups of its own, under cgroup v1 or v2.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const root = "/sys/fs/cgroup"

// hierarchy is a cgroup v1 hierarchy, and this process's place in it.
type hierarchy struct {
	// controllers is a list such as "cpu,cpuacct", and the name of the directory it is mounted on.
	controllers string
	path        string
}

// unified reports whether the machine runs cgroup v2 alone.
func unified() bool {
	_, err := os.Stat(filepath.Join(root, "cgroup.controllers"))
	return err == nil
}

func hierarchies() ([]hierarchy, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var found []hierarchy
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || fields[1] == "" || strings.HasPrefix(fields[1], "name=") {
			continue
		}
		if _, err := os.Stat(filepath.Join(root, fields[1])); err == nil {
			found = append(found, hierarchy{controllers: fields[1], path: fields[2]})
		}
	}
	return found, nil
}

// parents returns the directories to make groups in. Under v1 they are this process's own groups, so that its limits
// hold. Under v2 it is the root, because no other group may have both processes and children with controllers.
func parents() ([]string, error) {
	if unified() {
		return []string{root}, nil
	}
	found, err := hierarchies()
	var dirs []string
	for _, h := range found {
		dir := filepath.Join(root, h.controllers, h.path)
		if _, err := os.Stat(dir); err != nil {
			// A container without a cgroup namespace has its own group mounted as the root.
			dir = filepath.Join(root, h.controllers)
		}
		dirs = append(dirs, dir)
	}
	return dirs, err
}

// Join creates the group LAB/NODE and moves a process into it.
func Join(lab, node string, pid int) error {
	dirs, err := parents()
	if err != nil {
		return err
	}
	for _, parent := range dirs {
		group := filepath.Join(parent, lab, node)
		for _, dir := range []string{filepath.Dir(group), group} {
			if err := create(dir); err != nil {
				return fmt.Errorf("real nodes need to create cgroups under %s: %w", parent, err)
			}
		}
		if unified() {
			if err := delegate(filepath.Dir(group)); err != nil {
				return err
			}
		}
		if err := errors.Join(weigh(filepath.Dir(group)), move(pid, group)); err != nil {
			return err
		}
	}
	return nil
}

// weigh gives a lab's group the CPU share of eight threads. By default all its nodes together would get that of one.
func weigh(dir string) error {
	file, weight := filepath.Join(dir, "cpu.shares"), "8192"
	if unified() {
		file, weight = filepath.Join(dir, "cpu.weight"), "800"
	}
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.WriteFile(file, []byte(weight), 0)
}

func create(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil || unified() {
		return err
	}
	// A new v1 cpuset is empty and takes no process.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
			return err
		}
	}
	return nil
}

// delegate offers all of a v2 group's controllers to its children.
func delegate(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	controllers := strings.Fields(string(data))
	for _, needed := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(controllers, needed) {
			return fmt.Errorf("the kubelet needs the %s cgroup controller: add it to %s/cgroup.subtree_control on the host", needed, root)
		}
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+strings.Join(controllers, " +")), 0)
}

func move(pid int, dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
}

// Remove deletes a group, named LAB or LAB/NODE, with all groups below it. Their processes must have been killed.
func Remove(name string) error {
	dirs, err := parents()
	for _, parent := range dirs {
		err = errors.Join(err, removeTree(filepath.Join(parent, name)))
	}
	return err
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	// A group stays busy for a moment after its last process is killed.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if err := os.Remove(dir); !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return err
		}
	}
}

// MountOwn is called inside a node's namespaces. It mounts a new /sys whose cgroup tree is rooted at the node's own groups.
func MountOwn() error {
	v2 := unified()
	found, err := hierarchies()
	if err != nil {
		return err
	}
	if err := syscall.Mount("sysfs", "/sys", "sysfs", 0, ""); err != nil {
		return fmt.Errorf("mounting /sys: %w", err)
	}
	if v2 {
		return mountUnified()
	}
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", root, err)
	}
	for _, h := range found {
		dir := filepath.Join(root, h.controllers)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := syscall.Mount("cgroup", dir, "cgroup", 0, h.controllers); err != nil {
			return fmt.Errorf("mounting %s: %w", dir, err)
		}
		for controller := range strings.SplitSeq(h.controllers, ",") {
			if err := os.Symlink(dir, filepath.Join(root, controller)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

func mountUnified() error {
	if err := syscall.Mount("cgroup2", root, "cgroup2", 0, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", root, err)
	}
	// The node's own processes step aside, so that its root may hand controllers to containers.
	leaf := filepath.Join(root, "init")
	if err := errors.Join(create(leaf), move(1, leaf), move(os.Getpid(), leaf)); err != nil {
		return err
	}
	return delegate(root)
}
