// Command release writes a clusterctl provider repository, the manager's image and the plugin's archives.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

type release struct {
	// source is the repository's root, and out the directory to write.
	source, out string
	version     string
	image       name.Tag
	// platforms each get the plugin, and the Linux ones the manager.
	platforms []v1.Platform
}

func main() {
	source := flag.String("source", "..", "The repository's root.")
	out := flag.String("out", "../dist", "The directory to write.")
	version := flag.String("version", "", "The version, such as v0.1.0.")
	image := flag.String("image", "", "The manager's image, without a tag.")
	platforms := flag.String("platforms", "", "The platforms, such as \"linux/amd64 darwin/arm64\".")
	flag.Parse()
	r, err := newRelease(*source, *out, *version, *image, *platforms)
	if err == nil {
		err = r.write(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func newRelease(source, out, version, image, platforms string) (r release, err error) {
	if _, err := semver.Parse(strings.TrimPrefix(version, "v")); err != nil || !strings.HasPrefix(version, "v") {
		return r, fmt.Errorf("VERSION %q is not a semantic version: use one such as v0.1.0", version)
	}
	if r.image, err = name.NewTag(image+":"+version, name.StrictValidation); err != nil {
		return r, fmt.Errorf("IMAGE %q is not an image name: give a registry and a repository, with no tag: %w", image, err)
	}
	for platform := range strings.FieldsSeq(platforms) {
		goos, arch, _ := strings.Cut(platform, "/")
		r.platforms = append(r.platforms, v1.Platform{OS: goos, Architecture: arch})
	}
	lacksArchitecture := func(p v1.Platform) bool { return p.Architecture == "" }
	if !slices.ContainsFunc(r.platforms, isLinux) || slices.ContainsFunc(r.platforms, lacksArchitecture) {
		return r, fmt.Errorf("PLATFORMS %q cannot be built: list OS/ARCH pairs, with one such as linux/amd64 for the manager", platforms)
	}
	r.source, r.version = source, version
	r.out, err = filepath.Abs(out)
	return r, err
}

func isLinux(platform v1.Platform) bool { return platform.OS == "linux" }

func (r release) write(ctx context.Context) error {
	if err := r.writeRepository(); err != nil {
		return err
	}
	if err := r.writeImage(ctx); err != nil {
		return err
	}
	if err := r.writePlugins(ctx); err != nil {
		return err
	}
	return r.writeChecksums()
}

// dir holds every file of the release, so that it is both a local provider repository and a release's assets.
func (r release) dir() string {
	return filepath.Join(r.out, "control-plane-keelson", r.version)
}

// build compiles one of the commands and returns the program.
func (r release) build(ctx context.Context, command string, platform v1.Platform) (program []byte, err error) {
	fmt.Printf("building %s for %s\n", command, platform)
	scratch, err := os.MkdirTemp("", "keelson-release-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	path := filepath.Join(scratch, command)
	stamp := "-s -w -X github.com/keelson/keelson/internal/cli/buildinfo.release=" + r.version
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", stamp, "-o", path, "./controlplane/cmd/"+command)
	cmd.Dir, cmd.Stderr = r.source, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("building %s: %w", command, err)
	}
	return os.ReadFile(path)
}

func (r release) writeChecksums() error {
	const file = "checksums.txt"
	files := os.DirFS(r.dir())
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return err
	}
	var lines []byte
	for _, entry := range entries {
		content, err := fs.ReadFile(files, entry.Name())
		if err != nil {
			return err
		}
		if entry.Name() != file {
			lines = fmt.Appendf(lines, "%x  %s\n", sha256.Sum256(content), entry.Name())
		}
	}
	return os.WriteFile(filepath.Join(r.dir(), file), lines, 0o644)
}
