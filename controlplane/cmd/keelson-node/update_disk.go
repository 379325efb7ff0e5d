package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/keelson/keelson/internal/inplace/order"
)

// disk is the directory under which the node's own are mounted. Its methods take paths as the node has them.
type disk string

func (d disk) path(file string) string { return filepath.Join(string(d), file) }

// read returns nil if there is no such file.
func (d disk) read(file string) (*order.File, error) {
	info, err := os.Lstat(d.path(file))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is no plain file", file)
	}
	content, err := os.ReadFile(d.path(file))
	return &order.File{Content: content, Mode: info.Mode().Perm()}, err
}

// readDir returns the plain files in and below a directory, which need not exist.
func (d disk) readDir(dir string) (map[string]*order.File, error) {
	files := map[string]*order.File{}
	err := filepath.WalkDir(d.path(dir), func(found string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			file := filepath.Join(dir, strings.TrimPrefix(found, d.path(dir)))
			files[file], err = d.read(file)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && len(files) == 0 {
		err = nil
	}
	return files, err
}

// write replaces a file in one step, or removes it if there is to be none. It returns once that would outlast a loss of power.
func (d disk) write(file string, to *order.File) error {
	target, dir := d.path(file), filepath.Dir(d.path(file))
	if have, err := d.read(file); err == nil && sameFile(have, to) {
		return nil
	}
	err := os.MkdirAll(dir, 0o755)
	if to == nil {
		err = errors.Join(err, os.Remove(target))
	} else if err == nil {
		// The name of the temporary file begins with a dot, so the kubelet does not take it for a Pod.
		err = renameio.WriteFile(target, to.Content, to.Mode, renameio.WithTempDir(dir), renameio.WithStaticPermissions(to.Mode))
	}
	if err != nil {
		return err
	}
	opened, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

func (d disk) writeAll(files map[string]*order.File) (err error) {
	for file, to := range files {
		err = errors.Join(err, d.write(file, to))
	}
	return err
}

func sameFile(a, b *order.File) bool {
	return a == b || (a != nil && b != nil && a.Mode == b.Mode && bytes.Equal(a.Content, b.Content))
}

// stillHas fails if a file is no longer as it was when the changes were worked out.
func (d disk) stillHas(changes []order.FileChange) error {
	for _, change := range changes {
		if have, err := d.read(change.Path); err != nil || !sameFile(have, change.Before) {
			return errors.Join(err, changedByOthers(change.Path))
		}
	}
	return nil
}

func changedByOthers(file string) error {
	return fmt.Errorf("%s is not what the Machine's revision gives, so a command or a person has changed it", file)
}

// canWrite tries the directory of each file, so that a full or read-only disk shows before anything is stopped.
func (d disk) canWrite(changes []order.FileChange) error {
	for _, change := range changes {
		// The helper may give no file to another user, and so could not even put such a one back.
		if info, err := os.Lstat(d.path(change.Path)); err == nil && !isOwn(info) {
			return fmt.Errorf("%s does not belong to root", change.Path)
		}
		trial := filepath.Join(filepath.Dir(change.Path), ".keelson-trial")
		if err := errors.Join(d.write(trial, change.After), d.write(trial, nil)); err != nil {
			return fmt.Errorf("the directory of %s cannot be written to: %w", change.Path, err)
		}
	}
	return nil
}

func isOwn(file fs.FileInfo) bool {
	owner, known := file.Sys().(*syscall.Stat_t)
	return known && int(owner.Uid) == os.Getuid() && int(owner.Gid) == os.Getgid()
}
