// Package lab starts a real Cluster API management cluster on one Linux machine, and makes workload
// clusters in it: from simulated machines, or from real kubeadm nodes in namespaces. See docs/contributing/lab.md.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelson/keelson/test/lab/clusterctl"
	"github.com/keelson/keelson/test/lab/pki"
	"github.com/keelson/keelson/test/lab/process"
	"github.com/keelson/keelson/test/lab/sandbox"
	"github.com/keelson/keelson/test/lab/tools"
)

// The Kubernetes versions that have packages, and so cost a new machine no build. The management cluster runs NewVersion.
const (
	OldVersion = "v1.33.4"
	NewVersion = "v1.34.3"
)

// The two newest minors that Cluster API supports. Each is built once, which takes several minutes.
const (
	PreviousVersion = "v1.36.3"
	LatestVersion   = "v1.37.2"
)

// lockFile ignores TMPDIR, because it guards the machine's ports and CPUs.
const lockFile = "/tmp/keelson-lab.lock"

// Nodes says what stands behind a Machine.
type Nodes string

const (
	// Simulated machines come from Cluster API's in-memory provider. They need no root.
	Simulated Nodes = "simulated"
	// Kubeadm nodes run kubeadm, a kubelet, containerd and etcd in namespaces. They need root, and Run or Main.
	Kubeadm Nodes = "kubeadm"
	// None starts no infrastructure provider: enough to test admission.
	None Nodes = "none"
)

// Controller says which manager serves the KubeadmControlPlane API.
type Controller string

const (
	// Keelson is built from this repository's source.
	Keelson Controller = "keelson"
	// Released is Keelson as of its last release. Building it needs the repository's history.
	Released Controller = "released"
	// Upstream is Cluster API's own KubeadmControlPlane manager.
	Upstream Controller = "upstream"
)

// Options choose what a lab runs.
type Options struct {
	// Nodes defaults to Simulated.
	Nodes Nodes
	// Controller defaults to $KEELSON_LAB_CONTROLLER, and then to Keelson.
	Controller Controller
	// Supported lets real nodes run PreviousVersion and LatestVersion too, and makes the latest a cluster's default.
	Supported bool
	// ManagerArgs are extra flags for the controller's first start.
	ManagerArgs []string
	// PlainLists keeps the controller from streaming its lists. Asked to stream one again after a lost
	// connection, a simulated cluster leaves out what has not changed, which empties the controller's cache.
	PlainLists bool
	// BootStage is how long each of a simulated machine's four stages takes. It defaults to 100 ms.
	BootStage time.Duration
	// Progress is told what the lab is doing. It defaults to standard error.
	Progress io.Writer
}

func (o Options) withDefaults() (Options, error) {
	o.Nodes, o.BootStage = cmp.Or(o.Nodes, Simulated), cmp.Or(o.BootStage, 100*time.Millisecond)
	o.Controller = cmp.Or(o.Controller, Controller(os.Getenv("KEELSON_LAB_CONTROLLER")), Keelson)
	if o.Progress == nil {
		o.Progress = os.Stderr
	}
	if !slices.Contains([]Nodes{Simulated, Kubeadm, None}, o.Nodes) {
		return o, fmt.Errorf("unknown kind of node %q: use %s, %s or %s", o.Nodes, Simulated, Kubeadm, None)
	}
	if !slices.Contains([]Controller{Keelson, Released, Upstream}, o.Controller) {
		return o, fmt.Errorf("unknown controller %q: use %s, %s or %s", o.Controller, Keelson, Released, Upstream)
	}
	return o, nil
}

// Lab is a running management cluster. Its methods are safe for parallel tests.
type Lab struct {
	*Management
	// Dir holds the lab's logs and state.
	Dir string

	options  Options
	tools    *tools.Toolbox
	programs programs
	ca       pki.Pair
	lock     io.Closer
	real     *realNodes
	hostPID  string

	mu        sync.Mutex
	processes map[string]*process.Process
	ports     map[string]int

	repositoryMu sync.Mutex
	repository   *clusterctl.Repository

	// controllerMu makes starts, stops and swaps of the controller take turns.
	controllerMu   sync.Mutex
	controller     Controller
	controllerArgs []string
}

// Start brings up a management cluster, after waiting for any other lab on this machine to end.
// The context bounds only the start: the caller must call Stop. Run and Main do both.
func Start(ctx context.Context, options Options) (*Lab, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	l := &Lab{options: options, processes: map[string]*process.Process{}, ports: map[string]int{}}
	if options.Nodes == Kubeadm {
		if l.hostPID, err = sandbox.Setup(ctx); err != nil {
			return nil, err
		}
	}
	if l.tools, err = tools.New(options.Progress); err != nil {
		return nil, err
	}
	if l.programs, err = preparePrograms(ctx, l.tools, options); err != nil {
		return nil, err
	}
	if l.lock, err = tools.Lock(ctx, lockFile, func() { l.say("waiting for another lab on this machine to end (%s)", lockFile) }); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp("", "keelson-lab-"); err != nil {
		return nil, errors.Join(err, l.lock.Close())
	}
	begin := time.Now()
	l.say("starting a management cluster (controller: %s, nodes: %s); logs are in %s", options.Controller, options.Nodes, l.LogDir())
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(err, l.Stop(ctx.Err() == nil))
	}
	l.say("the management cluster is up after %s", time.Since(begin).Round(time.Second))
	return l, nil
}

func (l *Lab) start(ctx context.Context) error {
	if err := os.Mkdir(l.LogDir(), 0o700); err != nil {
		return err
	}
	if err := l.startControlPlane(ctx); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, m := range l.supportingManagers() {
		group.Go(func() error { return l.install(groupCtx, m) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Each manager watches core's kinds, so none starts before all CRDs exist.
	group, groupCtx = errgroup.WithContext(ctx)
	for _, m := range l.supportingManagers() {
		group.Go(func() error { return l.startManager(groupCtx, m) })
	}
	group.Go(func() error { return l.StartController(groupCtx, l.options.Controller, l.options.ManagerArgs...) })
	if l.options.Nodes == Kubeadm {
		group.Go(func() error { return l.startRealNodes(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Last, because the garbage collector looks for new kinds only twice a minute.
	return l.startGarbageCollector()
}

// Stop ends everything that the lab started and removes its files, except for the logs if keepLogs is set.
func (l *Lab) Stop(keepLogs bool) error {
	var errs []error
	if keepLogs && l.Management != nil {
		errs = append(errs, l.DumpObjects("objects.yaml"))
	}
	if l.real != nil {
		errs = append(errs, l.real.stop())
	}
	l.mu.Lock()
	for _, p := range l.processes {
		errs = append(errs, p.Kill())
	}
	l.processes = nil
	l.mu.Unlock()

	entries, err := os.ReadDir(l.Dir)
	errs = append(errs, err)
	for _, entry := range entries {
		if path := filepath.Join(l.Dir, entry.Name()); path != l.LogDir() {
			errs = append(errs, os.RemoveAll(path))
		}
	}
	if keepLogs || os.Getenv("KEELSON_LAB_KEEP_LOGS") != "" {
		l.say("logs are kept in %s", l.LogDir())
	} else {
		errs = append(errs, os.RemoveAll(l.Dir))
	}
	return errors.Join(append(errs, l.lock.Close())...)
}

// DefaultVersion is that of a cluster whose spec names none.
func (l *Lab) DefaultVersion() string {
	if l.options.Supported {
		return LatestVersion
	}
	return NewVersion
}

// Nodes returns the kind of node that this lab makes.
func (l *Lab) Nodes() Nodes { return l.options.Nodes }

// RepoDir returns the root of Keelson's source tree.
func (l *Lab) RepoDir() string { return l.tools.RepoDir }

// UpstreamDir returns the root of Cluster API's source tree.
func (l *Lab) UpstreamDir() string { return l.programs.clusterAPI.Dir }

// BinDir returns the directory with kubeadm, kubectl and the other Kubernetes programs of a version, installing them if need be.
func (l *Lab) BinDir(ctx context.Context, version string) (string, error) {
	return l.tools.Kubernetes(ctx, version)
}

// LogFile returns the log of a process: "keelson", "upstream", "core", "bootstrap", "infrastructure",
// "etcd", "kube-apiserver" or "kube-controller-manager". A restart appends to it.
func (l *Lab) LogFile(name string) string { return filepath.Join(l.LogDir(), name+".log") }

// LogDir returns the directory that is kept after a failure.
func (l *Lab) LogDir() string { return filepath.Join(l.Dir, "logs") }

func (l *Lab) say(format string, args ...any) { l.tools.Progress.Printf(format, args...) }
