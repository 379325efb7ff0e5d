package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/blang/semver/v4"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

const imagePlaceholder = "image: keelson-manager\n"

func (r release) writeRepository() error {
	if err := r.checkSeries(); err != nil {
		return err
	}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), filepath.Join(r.source, "config/default"))
	if err != nil {
		return fmt.Errorf("rendering config/default: %w", err)
	}
	components, err := objects.AsYaml()
	if err != nil {
		return err
	}
	if bytes.Count(components, []byte(imagePlaceholder)) != 1 {
		return fmt.Errorf("config/default must have %q exactly once", imagePlaceholder)
	}
	components = bytes.Replace(components, []byte(imagePlaceholder), []byte("image: "+r.image.String()+"\n"), 1)

	if err := os.RemoveAll(r.dir()); err != nil {
		return err
	}
	if err := os.CopyFS(r.dir(), os.DirFS(filepath.Join(r.source, "config/clusterctl"))); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.dir(), "control-plane-components.yaml"), components, 0o644)
}

// checkSeries catches here what clusterctl would otherwise refuse at each user's install.
func (r release) checkSeries() error {
	const path = "config/clusterctl/metadata.yaml"
	text, err := os.ReadFile(filepath.Join(r.source, path))
	if err != nil {
		return err
	}
	type series struct{ Major, Minor uint64 }
	var metadata struct{ ReleaseSeries []series }
	if err := yaml.Unmarshal(text, &metadata); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	version := semver.MustParse(r.version[1:])
	if !slices.Contains(metadata.ReleaseSeries, series{version.Major, version.Minor}) {
		return fmt.Errorf("VERSION %s is in no release series: add %d.%d to %s", r.version, version.Major, version.Minor, path)
	}
	return nil
}
