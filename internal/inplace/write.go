package inplace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
)

// Place is where a Change is made.
type Place struct {
	KCP     *controlplanev1.KubeadmControlPlane
	Cluster *clusterv1.Cluster
	Machine revision.Machine
	// KubeadmConfig is the cluster's ConfigMap. It has what no spec shows, such as the values of the first node's placeholders.
	KubeadmConfig *corev1.ConfigMap
}

// Order returns the part of an Order that follows from a Change that is covered. Its errors quote no file.
func (c Change) Order(ctx context.Context, at Place) (o order.Order, err error) {
	from, to := &c.From.KubeadmConfigSpec, &c.To.KubeadmConfigSpec
	o.NewSANs = !slices.Equal(from.ClusterConfiguration.APIServer.CertSANs, to.ClusterConfiguration.APIServer.CertSANs)

	// A Machine's KubeadmConfig is of the form with which it booted, and of the form for a join once it has been updated.
	own := &at.Machine.Config.Spec
	o.Before = setupOf(own.InitConfiguration.Patches, own.InitConfiguration.Timeouts)
	if at.Machine.Joined() {
		o.Before = setupOf(own.JoinConfiguration.Patches, own.JoinConfiguration.Timeouts)
	}
	o.After = setupOf(to.JoinConfiguration.Patches, to.JoinConfiguration.Timeouts)
	if o.Before.ClusterConfiguration, err = c.clusterConfiguration(c.From, at); err != nil {
		return o, err
	}
	if o.After.ClusterConfiguration, err = c.clusterConfiguration(c.To, at); err != nil {
		return o, err
	}

	before, beforeErr := c.filesOf(ctx, c.From, at)
	after, afterErr := c.filesOf(ctx, c.To, at)
	for _, path := range c.coveredPaths() {
		unchecked := slices.ContainsFunc(entriesFor(from, path), func(file bootstrapv1.File) bool {
			return c.isStale(file) || c.contentOf(file) == nil
		})
		o.Files = append(o.Files, order.FileChange{Path: path, Before: before[path], After: after[path], Unchecked: unchecked})
	}
	for _, files := range []map[string]*order.File{before, after} {
		for path, file := range files {
			if file != nil && (canBeQuoted(from, path) || canBeQuoted(to, path) || slices.Contains(c.coveredPaths(), path)) {
				o.Hidden = append(o.Hidden, order.WordsOf(file.Content)...)
			}
		}
	}
	slices.Sort(o.Hidden)
	o.Hidden = slices.Compact(o.Hidden)
	return o, errors.Join(beforeErr, afterErr)
}

// canBeQuoted reports whether kubeadm or a component reads a file.
func canBeQuoted(s *spec, file string) bool {
	isPatch := func(patches bootstrapv1.Patches) bool {
		return patches.Directory != "" && order.Within(file, patches.Directory)
	}
	return order.IsManifest(file) || isMounted(s, file) || isPatch(s.InitConfiguration.Patches) || isPatch(s.JoinConfiguration.Patches)
}

func setupOf(patches bootstrapv1.Patches, timeouts bootstrapv1.Timeouts) order.Setup {
	return order.Setup{PatchesDir: patches.Directory, HealthCheckSeconds: ptr.Deref(timeouts.ControlPlaneComponentHealthCheckSeconds, 0)}
}

// clusterConfiguration returns what a Machine of a revision would download to join.
func (c Change) clusterConfiguration(r revision.Revision, at Place) (string, error) {
	target := kubeadmconfig.Target{ControlPlane: r.Into(at.KCP), Cluster: at.Cluster, Booted: &c.From.KubeadmConfigSpec.ClusterConfiguration}
	aligned, err := kubeadmconfig.Align(at.KubeadmConfig, target)
	if err != nil {
		return "", fmt.Errorf("kube-system/kubeadm-config cannot be used: %w", err)
	}
	return aligned.Text(), nil
}

// filesOf returns a revision's files as a boot leaves them. One that does not decode is nil, and is not covered.
func (c Change) filesOf(ctx context.Context, r revision.Revision, at Place) (map[string]*order.File, error) {
	entries := slices.Clone(r.KubeadmConfigSpec.Files)
	for i, entry := range entries {
		entries[i].Content, entries[i].ContentFrom = string(c.contentOf(entry)), bootstrapv1.FileSource{}
	}
	version, err := semver.ParseTolerant(r.Version)
	if err == nil {
		err = filetemplate.RenderInPlace(ctx, at.KCP.Namespace, entries, version)
	}
	files := map[string]*order.File{}
	for _, entry := range entries {
		files[entry.Path], _ = c.decode(entry, []byte(entry.Content))
	}
	return files, err
}
