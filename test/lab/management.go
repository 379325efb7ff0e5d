package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Management is a management cluster: the lab's own, or a cluster of real nodes after Promote.
type Management struct {
	// Client is an administrator's uncached client.
	Client client.WithWatch
	// RESTConfig is what Client was made from.
	RESTConfig *rest.Config
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string

	lab *Lab
}

func (l *Lab) connect(kubeconfig string) (*Management, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	admin, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	return &Management{Client: admin, RESTConfig: config, Kubeconfig: kubeconfig, lab: l}, nil
}

// EnsureNamespace creates a namespace unless it exists.
func (m *Management) EnsureNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(m.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// KubectlCommand returns an unstarted kubectl command for this cluster.
// Its plugins come from the caller's PATH, and a --kubeconfig argument points it at another cluster.
func (m *Management) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(m.lab.programs.kubernetes[NewVersion], "kubectl"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+m.Kubeconfig, "KUBECACHEDIR="+filepath.Join(m.lab.Dir, "kubectl-cache"))
	return cmd
}

// Kubectl runs kubectl against this cluster and returns all that it printed, warnings included.
func (m *Management) Kubectl(ctx context.Context, args ...string) (string, error) {
	return combinedOutput(m.KubectlCommand(ctx, args...))
}

// DumpObjects saves the Cluster API objects in a file beside the logs. Where it cannot, the file says why.
func (m *Management) DumpObjects(file string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	out, err := m.Kubectl(ctx, "get", "clusters,kubeadmcontrolplanes,machines,kubeadmconfigs,pods,events", "--all-namespaces", "--output=yaml")
	if err != nil {
		out = err.Error()
	}
	return os.WriteFile(filepath.Join(m.lab.LogDir(), file), []byte(out), 0o600)
}

func combinedOutput(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, out)
	}
	return string(out), err
}
