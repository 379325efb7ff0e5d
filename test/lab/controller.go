package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/manifests"
)

// The namespaces that the controllers take for their own, and keep their Leases in.
const (
	KeelsonNamespace  = "keelson-system"
	UpstreamNamespace = "capi-kubeadm-control-plane-system"
)

// StartController starts a controller with extra flags, and points the KubeadmControlPlane CRDs, conversion and
// webhooks at it. If the manager exits instead of becoming ready, the error quotes its last output.
func (l *Lab) StartController(ctx context.Context, controller Controller, args ...string) error {
	l.controllerMu.Lock()
	defer l.controllerMu.Unlock()
	m, err := l.controllerManager(ctx, controller, args)
	if err != nil {
		return err
	}
	if controller != l.controller {
		if l.controller != "" {
			if err := (manifests.Provider{Name: string(l.controller)}).RemoveWebhooks(ctx, l.Client); err != nil {
				return err
			}
		}
		if err := l.install(ctx, m); err != nil {
			return err
		}
	}
	l.controller, l.controllerArgs = controller, args
	return l.startManager(ctx, m)
}

// StopController kills the controller, as a crash would. Its webhooks stay registered, so
// writes to a KubeadmControlPlane fail until a controller runs again.
func (l *Lab) StopController() error {
	l.controllerMu.Lock()
	defer l.controllerMu.Unlock()
	return l.kill(string(l.controller))
}

// SwapController stops the controller and starts the given one in its place. It pauses no Cluster.
func (l *Lab) SwapController(ctx context.Context, controller Controller, args ...string) error {
	if err := l.StopController(); err != nil {
		return err
	}
	return l.StartController(ctx, controller, args...)
}

// RestartController kills the controller and starts it again with the same flags.
func (l *Lab) RestartController(ctx context.Context) error {
	l.controllerMu.Lock()
	controller, args := l.controller, l.controllerArgs
	l.controllerMu.Unlock()
	return l.SwapController(ctx, controller, args...)
}

// SignalController sends the controller a signal: SIGSTOP and SIGCONT freeze and thaw it.
func (l *Lab) SignalController(signal os.Signal) error {
	name := string(l.Controller())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.processes[name] == nil {
		return fmt.Errorf("%s is not running", name)
	}
	return l.processes[name].Signal(signal)
}

// Controller returns the controller that was started last.
func (l *Lab) Controller() Controller {
	l.controllerMu.Lock()
	defer l.controllerMu.Unlock()
	return l.controller
}

// StartBeside runs a second manager under --leader-elect, while the first keeps the webhooks: a standby, or the
// other provider. Its log is named "beside". The returned function kills it.
func (l *Lab) StartBeside(ctx context.Context, controller Controller, args ...string) (stop func() error, err error) {
	m, err := l.controllerManager(ctx, controller, append([]string{"--leader-elect"}, args...))
	if err != nil {
		return nil, err
	}
	m.name = beside
	if err := l.startManager(ctx, m); err != nil {
		return nil, err
	}
	return func() error { return l.kill(m.name) }, nil
}

const beside = "beside"

// ServeWebhooksBeside points the controller's webhooks at its standby, as their Service would once the first manager
// is not ready. The returned function points them back.
func (l *Lab) ServeWebhooksBeside(ctx context.Context) (back func(context.Context) error, err error) {
	m, err := l.controllerManager(ctx, l.Controller(), nil)
	if err != nil {
		return nil, err
	}
	pointAt := func(ctx context.Context, server string) error {
		provider := l.manifestsOf(m)
		provider.WebhookURL = l.manifestsOf(manager{name: server}).WebhookURL
		return errors.Join(provider.RemoveWebhooks(ctx, l.Client), provider.Install(ctx, l.Client))
	}
	return func(ctx context.Context) error { return pointAt(ctx, m.name) }, pointAt(ctx, beside)
}

// asInPod gives a manager a private /var/run, since upstream takes its Lease's namespace only from a Pod's service account.
func asInPod(m *manager) error {
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return fmt.Errorf("upstream's leader election needs unshare, from util-linux: %w", err)
	}
	const script = `account=/var/run/secrets/kubernetes.io/serviceaccount
mount -n -t tmpfs tmpfs /var/run && mkdir -p $account && printf %s "$POD_NAMESPACE" >$account/namespace && exec "$@"`
	m.command = append([]string{unshare, "--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"}, m.command...)
	m.env = append(m.env, "PATH="+os.Getenv("PATH"))
	return nil
}

// controllerManager builds a controller if need be, and gives it its namespace and its rights.
func (l *Lab) controllerManager(ctx context.Context, controller Controller, args []string) (m manager, err error) {
	program := l.programs.controller
	if controller != l.options.Controller {
		if program, err = buildController(ctx, l.tools, l.programs.clusterAPI, controller); err != nil {
			return m, err
		}
	}
	m = manager{name: string(controller), command: []string{program}, args: args}
	if l.options.PlainLists {
		m.env = []string{"KUBE_FEATURE_WatchListClient=false"}
	}
	if controller == Upstream {
		m.configDir, m.kubeconfig = filepath.Join(l.UpstreamDir(), "controlplane/kubeadm/config"), l.kubeconfigOf(upstreamUser)
		m.env = append(m.env, "POD_NAMESPACE="+UpstreamNamespace)
		if slices.Contains(args, "--leader-elect") {
			err = asInPod(&m)
		}
		return m, errors.Join(err, l.EnsureNamespace(ctx, UpstreamNamespace), l.GrantUpstreamRights(ctx, UpstreamNamespace))
	}
	if controller == Keelson && l.Nodes() == Kubeadm {
		m.args = append([]string{"--node-helper-image=" + nodeHelperImage}, args...)
	}
	source := l.RepoDir()
	if controller == Released {
		if _, source, err = l.tools.Release(ctx); err != nil {
			return m, err
		}
	}
	m.configDir, m.kubeconfig = filepath.Join(source, "config"), l.kubeconfigOf(keelsonUser)
	m.env = append(m.env, "POD_NAMESPACE="+KeelsonNamespace, "GORACE=log_path="+l.raceReports())
	if err := l.EnsureNamespace(ctx, KeelsonNamespace); err != nil {
		return m, err
	}
	return m, l.grantKeelsonRights(ctx)
}

// grantKeelsonRights binds Keelson's user to the shipped ClusterRole and to leader election, so that a missing right fails a test.
func (l *Lab) grantKeelsonRights(ctx context.Context) error {
	file := filepath.Join(l.RepoDir(), "config/rbac/role.yaml")
	roles, err := manifests.Read[rbacv1.ClusterRole](file, "ClusterRole")
	if err != nil {
		return err
	}
	if len(roles) == 0 {
		return fmt.Errorf("no ClusterRole in %s: generate the manifests first", file)
	}
	user := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: keelsonUser}}
	election := metav1.ObjectMeta{Namespace: KeelsonNamespace, Name: "leader-election"}
	objects := []client.Object{
		&rbacv1.Role{ObjectMeta: election, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}},
			{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
		}},
		&rbacv1.RoleBinding{ObjectMeta: election, Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: election.Name}},
	}
	for _, role := range roles {
		objects = append(objects, role, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: role.Name}, Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		})
	}
	var errs []error
	for _, object := range objects {
		errs = append(errs, client.IgnoreAlreadyExists(l.Client.Create(ctx, object)))
	}
	return errors.Join(errs...)
}
