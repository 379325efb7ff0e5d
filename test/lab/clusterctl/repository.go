// Package clusterctl builds what clusterctl needs to work with no network: a local repository and an image for each provider.
package clusterctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/test/lab/node"
	"github.com/keelson/keelson/test/lab/process"
	"github.com/keelson/keelson/test/lab/provider"
	"github.com/keelson/keelson/test/lab/tools"
)

// Two releases of Keelson, both from the present source. clusterctl init installs FirstRelease.
const (
	FirstRelease = "v0.1.0"
	NextRelease  = "v0.1.1"
)

// Infrastructure names the lab's own provider. Its components are only CRDs: its controllers run in the lab's process.
const Infrastructure = "lab"

// Sources are Cluster API's source tree and the paths of programs.
type Sources struct {
	ClusterAPI                             tools.Module
	Kubectl, Core, Bootstrap, ControlPlane string
}

// Repository is a directory of providers, with a clusterctl configuration that names them.
type Repository struct {
	// Images are the archives that a node must import to run the providers.
	Images []string

	dir       string
	sources   Sources
	providers []entry
}

type entry struct {
	Name string                    `json:"name"`
	Type clusterctlv1.ProviderType `json:"type"`
	URL  string                    `json:"url"`
}

// Build fills a directory.
func Build(ctx context.Context, box *tools.Toolbox, dir string, sources Sources) (*Repository, error) {
	r := &Repository{dir: dir, sources: sources}
	program, err := box.BuildPinned(ctx, sources.ClusterAPI, "cmd/clusterctl", "clusterctl", "clusterctl")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		os.MkdirAll(r.binDir(), 0o755),
		os.Symlink(program, filepath.Join(r.binDir(), "clusterctl")),
		r.addUpstream(ctx, "cluster-api", clusterctlv1.CoreProviderType, "core", sources.Core),
		r.addUpstream(ctx, "kubeadm", clusterctlv1.BootstrapProviderType, "bootstrap/kubeadm", sources.Bootstrap),
		r.addUpstream(ctx, "kubeadm", clusterctlv1.ControlPlaneProviderType, "controlplane/kubeadm", sources.ControlPlane),
		r.addInfrastructure(),
		r.addKeelson(ctx, box),
	); err != nil {
		return nil, err
	}
	config, err := yaml.Marshal(map[string][]entry{"providers": r.providers})
	if err != nil {
		return nil, err
	}
	return r, write(r.ConfigFile(), config)
}

// ConfigFile returns the path of clusterctl.yaml.
func (r *Repository) ConfigFile() string {
	return filepath.Join(r.dir, "config", "cluster-api", "clusterctl.yaml")
}

// Env returns the variables under which clusterctl uses the repository, with more directories ahead of the caller's PATH.
func (r *Repository) Env(path ...string) []string {
	return []string{
		"PATH=" + strings.Join(slices.Concat([]string{r.binDir()}, path, []string{os.Getenv("PATH")}), string(os.PathListSeparator)),
		"XDG_CONFIG_HOME=" + filepath.Join(r.dir, "config"), "CLUSTERCTL_DISABLE_VERSIONCHECK=true",
		"CLUSTER_TOPOLOGY=true", "EXP_MACHINE_TAINT_PROPAGATION=true",
	}
}

// ReleaseDir returns the directory that make release wrote for a version.
func (r *Repository) ReleaseDir(version string) string {
	return filepath.Join(r.dir, "control-plane-keelson", version)
}

// AddTemplate gives the Infrastructure provider a template, named cluster-template-FLAVOR or clusterclass-CLASS.
func (r *Repository) AddTemplate(name string, template []byte) error {
	return write(filepath.Join(r.dir, "infrastructure-"+Infrastructure, r.sources.ClusterAPI.Version, name+".yaml"), template)
}

func (r *Repository) binDir() string { return filepath.Join(r.dir, "bin") }

func (r *Repository) addKeelson(ctx context.Context, box *tools.Toolbox) error {
	for _, version := range []string{FirstRelease, NextRelease} {
		if err := box.Make(ctx, "release", "VERSION="+version, "IMAGE=registry.example.com/keelson/manager", "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+r.dir); err != nil {
			return err
		}
		r.Images = append(r.Images, filepath.Join(r.ReleaseDir(version), "keelson-manager.oci.tar"))
	}
	first := r.ReleaseDir(FirstRelease)
	r.providers = append(r.providers, entry{"keelson", clusterctlv1.ControlPlaneProviderType, filepath.Join(first, "control-plane-components.yaml")})
	return process.Run(ctx, "tar", "-xzf", filepath.Join(first, "kubectl-keelson_linux_"+runtime.GOARCH+".tar.gz"), "-C", r.binDir())
}

var imageLine = regexp.MustCompile(`(?m)^ +image: (\S+:\S+)$`)

func (r *Repository) addUpstream(ctx context.Context, name string, kind clusterctlv1.ProviderType, sourceDir, manager string) error {
	config := filepath.Join(r.sources.ClusterAPI.Dir, sourceDir, "config/default")
	components, err := process.Output(exec.CommandContext(ctx, r.sources.Kubectl, "kustomize", config))
	if err != nil {
		return err
	}
	image := imageLine.FindStringSubmatch(components)
	if image == nil {
		return fmt.Errorf("%s names no image", config)
	}
	archive := filepath.Join(r.dir, clusterctlv1.ManifestLabel(name, kind)+".tar")
	r.Images = append(r.Images, archive)
	return errors.Join(
		node.PackImage(archive, manager, "manager", image[1]),
		r.add(name, kind, strings.ReplaceAll(components, "imagePullPolicy: Always", "imagePullPolicy: Never")),
	)
}

func (r *Repository) addInfrastructure() error {
	components := "apiVersion: v1\nkind: Namespace\nmetadata: {name: lab-system}\n"
	for _, crd := range provider.CRDs() {
		document, err := yaml.Marshal(crd)
		if err != nil {
			return err
		}
		components += "---\n" + string(document)
	}
	return r.add(Infrastructure, clusterctlv1.InfrastructureProviderType, components)
}

// add writes a provider at Cluster API's version, and so with its release series.
func (r *Repository) add(name string, kind clusterctlv1.ProviderType, components string) error {
	metadata, err := os.ReadFile(filepath.Join(r.sources.ClusterAPI.Dir, "metadata.yaml"))
	if err != nil {
		return err
	}
	dir := filepath.Join(r.dir, clusterctlv1.ManifestLabel(name, kind), r.sources.ClusterAPI.Version)
	added := entry{name, kind, filepath.Join(dir, "components.yaml")}
	r.providers = append(r.providers, added)
	return errors.Join(write(added.URL, []byte(components)), write(filepath.Join(dir, "metadata.yaml"), metadata))
}

func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
