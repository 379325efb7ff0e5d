package versionfacts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/container"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versions"
)

const (
	coreDNSName = "coredns"
	// configsAtOnce covers a control plane of five in the middle of a rollout.
	configsAtOnce = 6
)

// ownBootstrap are the templates of the providers for existing hosts, whose agents run the cloud-config with no Jinja.
var ownBootstrap = []string{"ByoMachineTemplate", "KKMachineTemplate", "RemoteMachineTemplate", "ElementalMachineTemplate"}

// Annotated returns the facts that the annotations of a control plane and its Cluster give. The Cluster may be nil.
func Annotated(cluster *clusterv1.Cluster, kcp *controlplanev1.KubeadmControlPlane) components.Facts {
	if cluster == nil {
		cluster = &clusterv1.Cluster{}
	}
	facts := components.Facts{Allowed: components.Allowed(cluster.Annotations, kcp.Annotations), AllowedMinors: allowedMinors(cluster, kcp)}
	facts.Etcd, _ = semver.Parse(kcp.Annotations[v1alpha1.EtcdVersionAnnotation]) // Without one, no floor is checked.
	facts.OwnBootstrap = slices.Contains(ownBootstrap, kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Kind)
	return facts
}

// AppendJoined adds what a control-plane Machine was built from, if it has joined. Its config may be nil.
func AppendJoined(specs []components.Spec, machine *clusterv1.Machine, config *bootstrapv1.KubeadmConfig) []components.Spec {
	if !machine.Status.NodeRef.IsDefined() && !HasServed(config) {
		return specs
	}
	version, err := semver.ParseTolerant(machine.Spec.Version)
	if config == nil || err != nil {
		return append(specs, components.Spec{})
	}
	return append(specs, components.Spec{Config: &config.Spec, Version: version})
}

// JoinedSpecs returns what each control-plane Machine that has joined was built from.
func (i *Inspector) JoinedSpecs(ctx context.Context, cluster *clusterv1.Cluster) (specs []components.Spec, _ error) {
	machines, err := i.controlPlaneMachines(ctx, cluster)
	if err != nil {
		return nil, err
	}
	// An edit waits for these reads, so they are made at once.
	var reads errgroup.Group
	reads.SetLimit(configsAtOnce)
	configs := make([]*bootstrapv1.KubeadmConfig, len(machines))
	for n := range machines {
		reads.Go(func() (err error) {
			if configs[n], err = i.configOf(ctx, &machines[n]); isAbsent(err) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for n := range machines {
		specs = AppendJoined(specs, &machines[n], configs[n])
	}
	return specs, nil
}

// CoreDNS asks a cluster for the tag of its CoreDNS, and waits for that no longer than the context allows.
func (i *Inspector) CoreDNS(ctx context.Context, cluster client.ObjectKey) (string, error) {
	return limit.Time(ctx, func() (string, error) {
		remote, err := i.remoteReader(ctx, cluster)
		if err != nil {
			return "", err
		}
		return CoreDNSTag(ctx, remote)
	})
}

// CoreDNSTag returns the tag in a workload cluster's CoreDNS Deployment, or "" if it has no such Deployment or no tag.
func CoreDNSTag(ctx context.Context, workload client.Reader) (string, error) {
	deployment := &appsv1.Deployment{}
	if err := workload.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: coreDNSName}, deployment); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	containers := deployment.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == coreDNSName })
	if i < 0 {
		return "", nil
	}
	image, err := container.ImageFromString(containers[i].Image)
	return image.Tag, err
}

// ParseAllowedMinor reads the value of an allow-version annotation. A full version stands for its minor.
func ParseAllowedMinor(value string) (versions.Minor, error) {
	if version, err := semver.Parse(strings.TrimPrefix(strings.TrimSpace(value), "v")); err == nil {
		return versions.MinorOf(version), nil
	}
	minor, err := versions.ParseMinor(value)
	if err != nil {
		return versions.Minor{}, fmt.Errorf("the annotation %s allows nothing: %w", v1alpha1.AllowVersionAnnotation, err)
	}
	return minor, nil
}

// allowedMinors returns the minors that the objects' allow-version annotations name.
func allowedMinors(objects ...metav1.Object) []versions.Minor {
	var minors []versions.Minor
	for _, object := range objects {
		if minor, err := ParseAllowedMinor(object.GetAnnotations()[v1alpha1.AllowVersionAnnotation]); err == nil {
			minors = append(minors, minor)
		}
	}
	return minors
}

// AllowedGates returns the kubeadm feature gates that these sets of annotations exempt from checks.
func AllowedGates(annotations ...map[string]string) (gates []string) {
	for _, set := range annotations {
		for gate := range strings.SplitSeq(set[v1alpha1.AllowFeatureGatesAnnotation], ",") {
			gates = append(gates, strings.TrimSpace(gate))
		}
	}
	return slices.DeleteFunc(gates, func(gate string) bool { return gate == "" })
}
