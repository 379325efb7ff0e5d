package upstream

import (
	"cmp"
	"context"
	"fmt"

	"github.com/blang/semver/v4"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/cloudinit"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/ignition"
	kubeadmtypes "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types"
	kubeadmupstream "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types/upstream"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/limit/confine"
)

// InitData renders the bootstrap data of a Machine that runs kubeadm init. The bootstrap provider does that only until a
// Cluster is first initialized. The spec's files and users must have their content in them.
func InitData(ctx context.Context, spec bootstrapv1.KubeadmConfigSpec, cluster *clusterv1.Cluster, version string,
	certificates secret.Certificates) ([]byte, error) {
	input := initInput{Spec: *spec.DeepCopy(), Cluster: cluster, Version: version, Certificates: certificates}
	for i, file := range spec.Files {
		input.Spec.Files[i].Content = ""
		input.Contents = append(input.Contents, []byte(file.Content))
	}
	return renderingInitData.Run(ctx, cluster.Namespace, input)
}

// renderingInitData is confined because Ignition's configuration is read as YAML, whose aliases can stand for any amount of text.
var renderingInitData = confine.NewJob("bootstrap-data", renderInitData)

type initInput struct {
	Spec         bootstrapv1.KubeadmConfigSpec
	Cluster      *clusterv1.Cluster
	Version      string
	Certificates secret.Certificates
	// Contents are those of the spec's files. One from a Secret need not be UTF-8, and a string in JSON must be.
	Contents [][]byte
}

func renderInitData(in initInput) ([]byte, error) {
	spec, cluster, version := in.Spec, in.Cluster, in.Version
	for i, content := range in.Contents {
		spec.Files[i].Content = string(content)
	}
	parsed, err := semver.ParseTolerant(version)
	if err != nil {
		return nil, err
	}
	network := cluster.Spec.ClusterNetwork
	if endpoint := cluster.Spec.ControlPlaneEndpoint; endpoint.IsValid() {
		spec.ClusterConfiguration.ControlPlaneEndpoint = cmp.Or(spec.ClusterConfiguration.ControlPlaneEndpoint, endpoint.String())
	}
	input := &cloudinit.ControlPlaneInput{Certificates: in.Certificates}
	input.ClusterConfiguration, err = kubeadmtypes.MarshalClusterConfigurationForVersion(&spec.ClusterConfiguration, parsed,
		&kubeadmupstream.AdditionalData{
			ClusterName: &cluster.Name, KubernetesVersion: &version, DNSDomain: only(network.ServiceDomain != "", network.ServiceDomain),
			ServiceSubnet:                           only(len(network.Services.CIDRBlocks) > 0, network.Services.String()),
			PodSubnet:                               only(len(network.Pods.CIDRBlocks) > 0, network.Pods.String()),
			ControlPlaneComponentHealthCheckSeconds: spec.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds,
		})
	if err != nil {
		return nil, err
	}
	if input.InitConfiguration, err = kubeadmtypes.MarshalInitConfigurationForVersion(&spec.InitConfiguration, parsed); err != nil {
		return nil, err
	}
	input.BaseUserData = cloudinit.BaseUserData{
		KubernetesVersion: parsed, AdditionalFiles: spec.Files, Users: spec.Users, Mounts: spec.Mounts,
		BootCommands: spec.BootCommands, PreKubeadmCommands: spec.PreKubeadmCommands, PostKubeadmCommands: spec.PostKubeadmCommands,
		NTP: only(spec.NTP.IsDefined(), spec.NTP), DiskSetup: only(spec.DiskSetup.IsDefined(), spec.DiskSetup),
	}
	if spec.Verbosity != nil {
		input.KubeadmVerbosity = fmt.Sprint("--v ", *spec.Verbosity)
	}
	if spec.Format != bootstrapv1.Ignition {
		return cloudinit.NewInitControlPlane(input)
	}
	data, _, err := ignition.NewInitControlPlane(&ignition.ControlPlaneInput{ControlPlaneInput: input, Ignition: &spec.Ignition})
	return data, err
}

func only[T any](set bool, value T) *T {
	if !set {
		return nil
	}
	return &value
}
