package revision

import (
	"cmp"
	"context"
	"strconv"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
)

// Machine is a Machine with the two objects that show what it was built from. Either may be nil.
type Machine struct {
	*clusterv1.Machine
	Config *bootstrapv1.KubeadmConfig
	Infra  *metav1.PartialObjectMetadata
	// Digest is the MachineDigest of the revision that it records, as History.DigestOf gives it.
	Digest string
}

// Revision returns the name of the revision that the Machine records, if any.
func (m Machine) Revision() string {
	return m.Annotations[v1alpha1.RevisionAnnotation]
}

// DigestOf returns the MachineDigest of the revision that a Machine records, or nothing if that is not known.
// A Machine that an earlier release made records only the name.
func (h History) DigestOf(m Machine) string {
	if digest := m.Annotations[v1alpha1.RevisionDigestAnnotation]; belongTogether(m.Revision(), digest) {
		return digest
	}
	stored, _ := h.Find(m.Revision())
	return stored.MachineDigest
}

// Stamp records on a Machine the revision that it is built from.
func Stamp(machine *clusterv1.Machine, name, machineDigest string) {
	machine.Annotations[v1alpha1.RevisionAnnotation] = name
	if machineDigest != "" {
		machine.Annotations[v1alpha1.RevisionDigestAnnotation] = machineDigest
	}
}

func (m Machine) records(r Revision) bool {
	if m.Digest != "" && r.MachineDigest != "" {
		return m.Digest == r.MachineDigest
	}
	return m.Revision() == r.Name
}

// Complete reports whether both objects are there to be compared.
func (m Machine) Complete() bool {
	return m.Config != nil && m.Infra != nil
}

// DependentVersions returns the resourceVersions of the two objects. That of a missing one is empty.
func (m Machine) DependentVersions() (config, infra string) {
	if m.Config != nil {
		config = m.Config.ResourceVersion
	}
	if m.Infra != nil {
		infra = m.Infra.ResourceVersion
	}
	return config, infra
}

// Bootstrapped reports whether the Machine's bootstrap data has been made, after which nothing reads its KubeadmConfig's files.
func (m Machine) Bootstrapped() bool {
	return m.Spec.Bootstrap.DataSecretName != nil
}

// Joined reports whether the Machine was made for kubeadm join rather than kubeadm init.
func (m Machine) Joined() bool {
	return m.Config != nil && m.Config.Spec.JoinConfiguration.ControlPlane != nil
}

// APIServerPort returns the port that the Machine's API server listens on. The Cluster's apiServerPort is not it,
// since Cluster API never gives that to kubeadm.
func (m Machine) APIServerPort() int32 {
	const kubeadmsDefault = 6443
	if m.Config == nil {
		return kubeadmsDefault
	}
	spec := &m.Config.Spec
	for _, flag := range spec.ClusterConfiguration.APIServer.ExtraArgs {
		if port, err := strconv.ParseUint(ptr.Deref(flag.Value, ""), 10, 16); flag.Name == "secure-port" && err == nil {
			return int32(port)
		}
	}
	if m.Joined() {
		return cmp.Or(spec.JoinConfiguration.ControlPlane.LocalAPIEndpoint.BindPort, kubeadmsDefault)
	}
	return cmp.Or(spec.InitConfiguration.LocalAPIEndpoint.BindPort, kubeadmsDefault)
}

// clonedFrom returns the Machine's template. An adopted Machine has none.
func (m Machine) clonedFrom() (clusterv1.ContractVersionedObjectReference, bool) {
	if m.Infra == nil {
		return clusterv1.ContractVersionedObjectReference{}, false
	}
	annotations := m.Infra.GetAnnotations()
	name := annotations[clusterv1.TemplateClonedFromNameAnnotation]
	kind := schema.ParseGroupKind(annotations[clusterv1.TemplateClonedFromGroupKindAnnotation])
	return clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: name}, name != "" && !kind.Empty()
}

// IsClonedFrom reports whether nothing shows that the Machine has another template than a revision's.
func (m Machine) IsClonedFrom(r Revision) bool {
	template, cloned := m.clonedFrom()
	return !cloned || template == r.InfrastructureRef
}

// Differences says how a Machine falls short of the revision. A Machine that records the revision has none,
// whatever a newer library or a mutating webhook would make of its KubeadmConfig.
func (r Revision) Differences(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	m Machine) ([]string, error) {
	if m.records(r) {
		return nil, nil
	}
	wanted, config := r.Into(kcp), m.Config.DeepCopy()
	sortLists(&wanted.Spec.KubeadmConfigSpec)
	if config != nil {
		sortLists(&config.Spec)
	}
	differences, err := r.compare(ctx, wanted, cluster, Machine{Machine: m.Machine, Config: config, Infra: m.Infra})
	if len(differences) == 0 && !m.Complete() && m.Revision() != "" {
		differences = []string{"Revision " + m.Revision() + ", " + r.Name + " required"}
	}
	return differences, err
}

// UpstreamDifferences says how upstream's controller, which knows no revisions, would find a Machine outdated.
func UpstreamDifferences(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	m Machine) ([]string, error) {
	return Of(kcp).compare(ctx, kcp, cluster, m)
}

func (r Revision) compare(ctx context.Context, wanted *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
	m Machine) ([]string, error) {
	differences, err := upstream.Differences(ctx, wanted, cluster, m.Machine, m.Config)
	if !m.IsClonedFrom(r) {
		differences = append(differences, m.Spec.InfrastructureRef.Kind+" is not up-to-date")
	}
	return differences, err
}

// Recover works out a revision that a Machine matches. What the Machine cannot show comes from the control plane.
func Recover(kcp *controlplanev1.KubeadmControlPlane, m Machine) Revision {
	live := Of(kcp)
	spec := &live.KubeadmConfigSpec
	if m.Config != nil {
		spec = m.Config.Spec.DeepCopy()
		if m.Joined() {
			spec.InitConfiguration = live.KubeadmConfigSpec.InitConfiguration
			if *spec.JoinConfiguration.ControlPlane == (bootstrapv1.JoinControlPlane{}) {
				spec.JoinConfiguration.ControlPlane = nil
			}
		} else {
			spec.JoinConfiguration = live.KubeadmConfigSpec.JoinConfiguration
		}
		dropAddedGates(spec, m.Spec.Version, live.KubeadmConfigSpec.ClusterConfiguration.FeatureGates)
	}
	template, ok := m.clonedFrom()
	if !ok {
		template = live.InfrastructureRef
	}
	r := Revision{Version: cmp.Or(m.Spec.Version, live.Version), KubeadmConfigSpec: *spec, InfrastructureRef: template}
	// The bootstrap provider writes a token and an endpoint into a KubeadmConfig, so it does not show what its owner had set.
	// It does show whether discovery went by a file, which is the setting that can name a program.
	r = r.withSettingsOf(live, KnownSettings{Boot: true})
	r.KubeadmConfigSpec.JoinConfiguration.Discovery.File = spec.JoinConfiguration.Discovery.File
	r.Known = KnownSettings{Boot: true}
	return r.named()
}

// dropAddedGates takes out the gates that upstream adds by itself, unless the owner sets them too.
func dropAddedGates(spec *bootstrapv1.KubeadmConfigSpec, version string, own map[string]bool) {
	parsed, _ := semver.ParseTolerant(version) // No gates are added for a version that does not parse.
	gates := spec.ClusterConfiguration.FeatureGates
	for name, added := range upstream.FeatureGates(nil, parsed) {
		if _, explicit := own[name]; !explicit && gates[name] == added {
			delete(gates, name)
		}
	}
}
