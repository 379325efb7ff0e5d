package integration_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/test/lab"
)

// pluginDir builds the plugin once, into the lab's directory.
var pluginDir = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(env.Dir, "plugin")
	build := exec.CommandContext(context.Background(), "go", "build", "-o", dir+"/", "./controlplane/cmd/kubectl-keelson")
	build.Dir, build.Env = env.RepoDir(), withoutCgo()
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the plugin: %w: %s", err, out)
	}
	return dir, nil
})

func (s story) pluginCommand(args ...string) *exec.Cmd {
	s.t.Helper()
	dir, err := pluginDir()
	s.must(err)
	cmd := env.KubectlCommand(s.ctx, append(append([]string{"keelson"}, args...), "--namespace="+s.cluster.Namespace)...)
	cmd.Env = append(cmd.Env, "PATH="+dir)
	return cmd
}

// pluginRun is how one run of the plugin ended.
type pluginRun struct {
	Code int
	// Stdout is as it was printed. Text is both streams, with the wrapping undone.
	Stdout, Text string
}

// keelson runs kubectl keelson in the cluster's namespace.
func (s story) keelson(args ...string) pluginRun {
	s.t.Helper()
	return s.keelsonWith("", args...)
}

func (s story) keelsonWith(stdin string, args ...string) pluginRun {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.pluginCommand(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		s.must(err)
	}
	all := stdout.String() + stderr.String()
	s.t.Logf("$ kubectl keelson %s\n%s", strings.Join(args, " "), all)
	return pluginRun{cmd.ProcessState.ExitCode(), stdout.String(), strings.Join(strings.Fields(all), " ")}
}

// exits matches a pluginRun by its exit code and by what it said.
func exits(code int, phrases ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("Code", code)}
	for _, phrase := range phrases {
		matchers = append(matchers, HaveField("Text", ContainSubstring(phrase)))
	}
	return And(matchers...)
}

func decodeRun[T any](s story, run pluginRun) (decoded T) {
	s.t.Helper()
	s.Expect(json.Unmarshal([]byte(run.Stdout), &decoded)).To(Succeed(), run.Text)
	return decoded
}

// startKeelson starts the plugin and returns its input, and its two outputs as one.
func (s story) startKeelson(args ...string) (*exec.Cmd, io.Writer, *bufio.Reader) {
	s.t.Helper()
	cmd := s.pluginCommand(args...)
	in, err := cmd.StdinPipe()
	s.must(err)
	out, err := cmd.StdoutPipe()
	s.must(err)
	cmd.Stderr = cmd.Stdout
	s.must(cmd.Start())
	return cmd, in, bufio.NewReader(out)
}

// manifestOf returns the control plane of a spec as its owner would write it.
func manifestOf(spec lab.ClusterSpec, edits ...func(*kcp)) *kcp {
	spec.Namespace = spec.Name
	k := env.NewKCP(spec)
	k.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	for _, edit := range edits {
		edit(k)
	}
	return k
}

func (s story) writeManifest(objects ...client.Object) (path string) {
	s.t.Helper()
	var documents []string
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		s.must(err)
		documents = append(documents, string(text))
	}
	// Not in t.TempDir: that has the test's name, and kubectl splits a path at a comma.
	dir, err := os.MkdirTemp(env.Dir, "manifest")
	s.must(err)
	path = filepath.Join(dir, "cluster.yaml")
	s.must(os.WriteFile(path, []byte(strings.Join(documents, "---\n")), 0o600))
	return path
}

// kubectlApply returns what kubectl printed, warnings included.
func (s story) kubectlApply(path string, flags ...string) string {
	s.t.Helper()
	out, err := env.Kubectl(s.ctx, append([]string{"apply", "-f", path}, flags...)...)
	s.must(err)
	return out
}

// steps returns a function that runs a subtest on the same cluster.
func (s story) steps() func(name string, run func(story)) {
	return func(name string, run func(story)) {
		s.t.Run(name, func(t *testing.T) { run(storyOf(t, s.cluster)) })
	}
}
