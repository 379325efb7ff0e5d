package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	plugin = "kubectl-keelson"
	// completer is the program that kubectl runs to complete the plugin's arguments.
	completer = "kubectl_complete-keelson"
)

type file struct {
	name    string
	mode    int64
	content []byte
}

func (r release) writePlugins(ctx context.Context) error {
	license, err := os.ReadFile(filepath.Join(r.source, "LICENSE"))
	if err != nil {
		return err
	}
	for _, platform := range r.platforms {
		program, err := r.build(ctx, plugin, platform)
		if err != nil {
			return err
		}
		name, extension, pack := plugin, "tar.gz", writeTarGzip
		completion := file{completer, 0o755, []byte("#!/bin/sh\nexec " + plugin + " __complete \"$@\"\n")}
		if platform.OS == "windows" {
			name, extension, pack = plugin+".exe", "zip", writeZip
			completion = file{completer + ".cmd", 0o755, []byte("@" + plugin + " __complete %*\r\n")}
		}
		var archive bytes.Buffer
		if err := pack(&archive, file{name, 0o755, program}, completion, file{"LICENSE", 0o644, license}); err != nil {
			return err
		}
		file := fmt.Sprintf("%s_%s_%s.%s", plugin, platform.OS, platform.Architecture, extension)
		if err := os.WriteFile(filepath.Join(r.dir(), file), archive.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func writeTar(out io.Writer, files ...file) error {
	archive := tar.NewWriter(out)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.content))}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeTarGzip(out io.Writer, files ...file) error {
	compressed := gzip.NewWriter(out)
	return errors.Join(writeTar(compressed, files...), compressed.Close())
}

func writeZip(out io.Writer, files ...file) error {
	archive := zip.NewWriter(out)
	for _, f := range files {
		entry, err := archive.Create(f.name)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
