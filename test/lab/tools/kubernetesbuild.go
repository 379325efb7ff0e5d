package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/blang/semver/v4"
	"golang.org/x/mod/modfile"
)

const kubernetesModule = "k8s.io/kubernetes"

// newestPackagedMinor is the last minor of Kubernetes that conda-forge has.
const newestPackagedMinor = 34

// buildKubernetes builds KubernetesPrograms from their Go module into dir/bin, which takes several minutes.
func (t *Toolbox) buildKubernetes(ctx context.Context, version semver.Version, dir string) error {
	module, err := t.Module(ctx, kubernetesModule+"@v"+version.String())
	if err != nil {
		return err
	}
	goMod, err := buildModuleFor(module, version)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "go.mod"), goMod, 0o644)); err != nil {
		return err
	}
	// Each program takes its version from these variables, and kubeadm refuses to run without one.
	stamp := fmt.Sprintf("-s -w -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]d -X %[1]s.gitMinor=%[4]d",
		"k8s.io/component-base/version", module.Version, version.Major, version.Minor)
	args := []string{"build", "-mod=mod", "-buildvcs=false", "-ldflags=" + stamp, "-o", filepath.Join(dir, "bin") + "/"}
	for _, name := range KubernetesPrograms {
		args = append(args, kubernetesModule+"/cmd/"+name)
	}
	_, err = goCommand(ctx, dir, args...)
	return err
}

// buildModuleFor returns the go.mod of a module that can require Kubernetes. Kubernetes's own takes k8s.io/api and the
// like from directories that its module leaves out, so each is replaced with the release that was published from there.
func buildModuleFor(kubernetes Module, version semver.Version) ([]byte, error) {
	path := filepath.Join(kubernetes.Dir, "go.mod")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	own, err := modfile.Parse(path, text, nil)
	if err != nil {
		return nil, err
	}
	goMod := fmt.Appendf(nil, "module build\n\ngo %s\n\nrequire %s %s\n", own.Go.Version, kubernetes.Path, kubernetes.Version)
	for _, replaced := range own.Replace {
		if strings.HasPrefix(replaced.New.Path, "./staging/") {
			goMod = fmt.Appendf(goMod, "replace %[1]s => %[1]s v0.%d.%d\n", replaced.Old.Path, version.Minor, version.Patch)
		}
	}
	return goMod, nil
}
