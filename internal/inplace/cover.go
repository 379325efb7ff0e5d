// Package inplace works out which changes of a control plane can reach a node that runs, and writes the Order for one.
// What it cannot prove to be covered needs a new Machine. The node checks the rest: see keelson-node.
package inplace

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
)

type spec = bootstrapv1.KubeadmConfigSpec

// Change takes one Machine from the revision that it runs to another, which may be the same.
type Change struct {
	From, To revision.Revision
	// Content gives what a referenced Secret holds now, or nil if that is not known.
	Content func(keptsecret.Reference) []byte
	// Stale are the references whose content has changed since the Machine got it.
	Stale []keptsecret.Reference
}

// Uncovered names the fields that need a new Machine, as revision.Changes does.
func (c Change) Uncovered() []string {
	// Reached is the revision that an update in place would leave the Machine at.
	reached := c.From.WithAllSettingsOf(c.To)
	reached.KubeadmConfigSpec = *reached.KubeadmConfigSpec.DeepCopy()
	have, want := &reached.KubeadmConfigSpec.ClusterConfiguration, &c.To.KubeadmConfigSpec.ClusterConfiguration
	if dir := cmp.Or(have.CertificatesDir, order.Certificates); dir != order.Certificates {
		return []string{"clusterConfiguration.certificatesDir, which is not " + order.Certificates}
	}
	for _, part := range partsOf(have, want) {
		part.take()
	}
	if !slices.ContainsFunc(added(have.APIServer.CertSANs, want.APIServer.CertSANs), kubeadmconfig.HasPlaceholder) {
		have.APIServer.CertSANs = want.APIServer.CertSANs
	}
	c.takePatchesDirectory(&reached.KubeadmConfigSpec)
	for _, path := range c.coveredPaths() {
		reached.KubeadmConfigSpec.Files = slices.Concat(
			slices.DeleteFunc(reached.KubeadmConfigSpec.Files, func(file bootstrapv1.File) bool { return file.Path == path }),
			entriesFor(&c.To.KubeadmConfigSpec, path))
	}
	return revision.Changes(reached, c.To)
}

// takePatchesDirectory covers a first directory of patches, provided that no patch in it is for the kubelet.
func (c Change) takePatchesDirectory(reached *spec) {
	to := &c.To.KubeadmConfigSpec
	dir := to.JoinConfiguration.Patches.Directory
	isOther := func(file bootstrapv1.File) bool { return order.Within(file.Path, dir) && !isPatchOfPod(file.Path, dir) }
	hadNone := reached.InitConfiguration.Patches.Directory == "" && reached.JoinConfiguration.Patches.Directory == ""
	if hadNone && dir != "" && !slices.ContainsFunc(to.Files, isOther) && !isNamedByCommands(to, dir) {
		reached.InitConfiguration.Patches, reached.JoinConfiguration.Patches = to.InitConfiguration.Patches, to.JoinConfiguration.Patches
	}
}

// part is one component's settings, as they are and as they are to be.
type part struct {
	component   string
	args        *[]bootstrapv1.Arg
	envs        **[]bootstrapv1.EnvVar
	volumes     *[]bootstrapv1.HostPathMount
	wantArgs    []bootstrapv1.Arg
	wantEnvs    *[]bootstrapv1.EnvVar
	wantVolumes []bootstrapv1.HostPathMount
}

func partsOf(have, want *bootstrapv1.ClusterConfiguration) []part {
	server, manager, scheduler, etcd := &have.APIServer, &have.ControllerManager, &have.Scheduler, &have.Etcd.Local
	return []part{
		{order.APIServer, &server.ExtraArgs, &server.ExtraEnvs, &server.ExtraVolumes,
			want.APIServer.ExtraArgs, want.APIServer.ExtraEnvs, want.APIServer.ExtraVolumes},
		{order.ControllerManager, &manager.ExtraArgs, &manager.ExtraEnvs, &manager.ExtraVolumes,
			want.ControllerManager.ExtraArgs, want.ControllerManager.ExtraEnvs, want.ControllerManager.ExtraVolumes},
		{order.Scheduler, &scheduler.ExtraArgs, &scheduler.ExtraEnvs, &scheduler.ExtraVolumes,
			want.Scheduler.ExtraArgs, want.Scheduler.ExtraEnvs, want.Scheduler.ExtraVolumes},
		{order.Etcd, &etcd.ExtraArgs, &etcd.ExtraEnvs, new([]bootstrapv1.HostPathMount),
			want.Etcd.Local.ExtraArgs, want.Etcd.Local.ExtraEnvs, nil},
	}
}

// take gives the component each wanted setting that is covered. Only a boot can fill in a placeholder.
func (p part) take() {
	stays := func(name, value string) bool {
		return order.IsPinned(p.component, name) || kubeadmconfig.HasPlaceholder(value)
	}
	argStays := func(arg bootstrapv1.Arg) bool { return stays(arg.Name, ptr.Deref(arg.Value, "")) }
	*p.args = slices.Concat(slices.DeleteFunc(slices.Clone(p.wantArgs), argStays), only(*p.args, func(arg bootstrapv1.Arg) bool {
		return argStays(arg) && (order.IsPinned(p.component, arg.Name) || has(p.wantArgs, arg))
	}))

	haveEnvs, wantEnvs := ptr.Deref(*p.envs, nil), ptr.Deref(p.wantEnvs, nil)
	envStays := func(env bootstrapv1.EnvVar) bool {
		return stays(env.Name, env.Value) || env.ValueFrom != (*corev1.EnvVarSource)(nil)
	}
	if !slices.ContainsFunc(slices.Concat(added(haveEnvs, wantEnvs), added(wantEnvs, haveEnvs)), envStays) {
		*p.envs = p.wantEnvs
	}
	hasPlaceholder := func(volume bootstrapv1.HostPathMount) bool {
		return kubeadmconfig.HasPlaceholder(volume.HostPath + volume.MountPath)
	}
	if !slices.ContainsFunc(added(*p.volumes, p.wantVolumes), hasPlaceholder) {
		*p.volumes = p.wantVolumes
	}
}

func has[T any](list []T, item T) bool {
	return slices.ContainsFunc(list, func(other T) bool { return reflect.DeepEqual(other, item) })
}

func only[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// added returns the items of after that before lacks.
func added[T any](before, after []T) []T {
	return only(after, func(item T) bool { return !has(before, item) })
}
