package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeImage writes an OCI archive with one image for every Linux platform.
func (r release) writeImage(ctx context.Context) (err error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, platform := range r.platforms {
		if !isLinux(platform) {
			continue
		}
		var programs []file
		for _, command := range []string{"manager", "keelson-node"} {
			program, err := r.build(ctx, command, platform)
			if err != nil {
				return err
			}
			programs = append(programs, file{command, 0o755, program})
		}
		image, err := imageOf(programs, platform.Architecture)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}

	scratch, err := os.MkdirTemp("", "keelson-image-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	directory, err := layout.Write(scratch, empty.Index)
	if err != nil {
		return err
	}
	names := map[string]string{"org.opencontainers.image.ref.name": r.version, "io.containerd.image.name": r.image.String()}
	if err := directory.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(os.DirFS(scratch)), writer.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.dir(), "keelson-manager.oci.tar"), archive.Bytes(), 0o644)
}

// imageOf needs no base: the programs are static, and embed the time zones and root certificates that they need.
func imageOf(programs []file, arch string) (v1.Image, error) {
	var content bytes.Buffer
	if err := writeTar(&content, programs...); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	blank := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(blank, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/manager"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
