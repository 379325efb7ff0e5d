package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/certmanager"
	"github.com/keelson/keelson/test/lab/controllers"
	"github.com/keelson/keelson/test/lab/manifests"
	"github.com/keelson/keelson/test/lab/node"
	"github.com/keelson/keelson/test/lab/provider"
	"github.com/keelson/keelson/test/lab/sandbox"
	"github.com/keelson/keelson/test/lab/tools"
)

// nodeHelperImage is in no registry. A node has it only if it imports NodeHelperArchive.
const nodeHelperImage = "keelson.invalid/keelson-node:lab"

// NodeHelperArchive returns an entry for ClusterSpec.Images that gives real nodes keelson-node.
func (l *Lab) NodeHelperArchive() string { return filepath.Join(l.Dir, "keelson-node.tar") }

var errNeedsRealNodes = fmt.Errorf("this needs real nodes: start the lab with Nodes: %q", Kubeadm)

// realNodes is the running infrastructure provider of a Kubeadm lab.
type realNodes struct {
	*provider.Provider
	log *os.File
	// stopServing ends the provider's controllers in the lab's own management cluster.
	stopServing func() error
}

func (r *realNodes) stop() error { return errors.Join(r.stopServing(), r.Stop(), r.log.Close()) }

// serve runs the provider's controllers, and any others, for one management cluster.
func (r *realNodes) serve(ctx context.Context, m *Management, others ...controllers.Setup) (stop func() error, err error) {
	if err := manifests.InstallCRDs(ctx, m.Client, provider.CRDs()...); err != nil {
		return nil, err
	}
	return controllers.Start(m.RESTConfig, m.Client.Scheme(), r.log, append(others, r.Setup)...)
}

// runInSandbox fetches all that the lab needs while there is still a network.
func runInSandbox(ctx context.Context, options Options) (int, error) {
	options, err := options.withDefaults()
	if err != nil {
		return 1, err
	}
	if err := node.CheckPrerequisites(); err != nil {
		return 1, err
	}
	box, err := tools.New(options.Progress)
	if err != nil {
		return 1, err
	}
	prepared, err := preparePrograms(ctx, box, options)
	if err != nil {
		return 1, err
	}
	etcdVersions := []string{tools.OldEtcd}
	for version, binDir := range prepared.kubernetes {
		images, err := node.KubeadmImages(ctx, binDir, version)
		if err != nil {
			return 1, err
		}
		etcdVersions = append(etcdVersions, etcdFor(version, images["etcd"].Tag))
	}
	// Only some stories need these, and each of those fails by itself if one is missing.
	for _, name := range []string{"weed", "age", "zstd"} {
		if _, err := box.Program(ctx, name); err != nil {
			box.Progress.Print(err)
		}
	}
	_, err = box.Module(ctx, certmanager.Module)
	if err := errors.Join(err, box.DownloadModules(ctx), box.FetchEtcd(ctx, etcdVersions...)); err != nil {
		return 1, err
	}
	return sandbox.Run(ctx)
}

// UpgradableEtcdTag is of an etcd from which a cluster may go on to 3.7, as it may not from the one that kubeadm 1.36 names.
// It is the one that the lab's own management cluster runs.
const UpgradableEtcdTag = "3.6.15-0"

// etcdFor returns the version of etcd that a node runs under an image's tag. On the packaged minors that is the lab's own
// choice of the tag's minor, which spares a new machine a build.
func etcdFor(version, tag string) string {
	switch version {
	case OldVersion:
		return tools.OldEtcd
	case NewVersion:
		tag = UpgradableEtcdTag
	}
	release, _, _ := strings.Cut(tag, "-")
	return "v" + release
}

func (l *Lab) startRealNodes(ctx context.Context) error {
	if err := node.PackImage(l.NodeHelperArchive(), l.programs.nodeHelper, "keelson-node", nodeHelperImage); err != nil {
		return err
	}
	log, err := os.Create(l.LogFile("infrastructure"))
	if err != nil {
		return err
	}
	host := &node.Host{
		Dir: filepath.Join(l.Dir, "nodes"), LogDir: filepath.Join(l.LogDir(), "nodes"),
		Labnode: l.programs.labnode, Kubernetes: l.programs.kubernetes,
		CloudInit: l.programs.cloudInit,
		Etcd: func(ctx context.Context, version, tag string) (string, error) {
			return l.tools.Etcd(ctx, etcdFor(version, tag))
		},
	}
	started := &realNodes{Provider: provider.New(host), log: log}
	if started.stopServing, err = started.serve(ctx, l.Management); err != nil {
		return errors.Join(err, log.Close())
	}
	l.real = started
	return nil
}

// KubectlForShell returns the words with which a shell in another terminal runs kubectl with a kubeconfig of this lab.
func (l *Lab) KubectlForShell(kubeconfig string) string {
	// kubectl takes no flag before a plugin's name, and sudo resets the PATH on which it finds the plugin.
	command := `env "PATH=$PATH" KUBECONFIG=` + kubeconfig + " " + filepath.Join(l.programs.kubernetes[NewVersion], "kubectl")
	if l.Nodes() == Kubeadm {
		return `$([ "$(id -u)" = 0 ] || echo sudo) nsenter --net --target ` + l.hostPID + " " + command
	}
	return command
}

// Node returns the real node behind a Machine, to read its logs or to break it.
func (c *Cluster) Node(ctx context.Context, machineName string) (*node.Node, error) {
	if c.lab.real == nil {
		return nil, errNeedsRealNodes
	}
	machine := &clusterv1.Machine{}
	if err := c.home.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: machineName}, machine); err != nil {
		return nil, err
	}
	return c.lab.real.Node(client.ObjectKey{Namespace: c.Namespace, Name: machine.Spec.InfrastructureRef.Name})
}

// HoldEtcdOfNextNode makes the cluster's next control-plane node boot with an etcd that does not start until ReleaseEtcd.
func (c *Cluster) HoldEtcdOfNextNode() error {
	if c.lab.real == nil {
		return errNeedsRealNodes
	}
	c.lab.real.HoldEtcdOfNextNode(c.Key())
	return nil
}

// PowerOff kills all the cluster's nodes: the end of a cluster that manages itself, and so cannot be deleted.
func (c *Cluster) PowerOff() error {
	if c.lab.real == nil {
		return errNeedsRealNodes
	}
	return c.lab.real.PowerOff(c.Key())
}

// LimitHosts gives the cluster at most so many control-plane hosts. Zero lifts the limit. It needs real nodes.
func (c *Cluster) LimitHosts(most int) { c.lab.real.LimitHosts(c.Key(), most) }

// SetBalancerBroken breaks or mends the way to the cluster's API servers. It needs real nodes.
func (c *Cluster) SetBalancerBroken(broken bool) { c.lab.real.SetBalancerBroken(c.Key(), broken) }

// DelayHosts has each new host take so long to come, as one in a cloud does. It needs real nodes.
func (l *Lab) DelayHosts(delay time.Duration) { l.real.HostDelay.Store(int64(delay)) }
