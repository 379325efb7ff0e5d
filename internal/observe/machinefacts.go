package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versionfacts"
)

// host is what a provider has said about the computer behind a Machine.
type host struct {
	providerID string
	// absent is true if the InfraMachine has none of the signs that Cluster API's contract gives a host.
	// A bare-metal provider may set the providerID only once the Node has joined, but lists the host's addresses before.
	absent bool
}

// hostOf asks the InfraMachine until Cluster API has copied the providerID, which it never does to a deleting Machine.
func (o *Observer) hostOf(ctx context.Context, state *State, m revision.Machine) (host, error) {
	if m.Spec.ProviderID != "" || m.Infra == nil {
		return host{providerID: m.Spec.ProviderID}, nil
	}
	return state.results.hosts.get(objectVersion{m.Infra.UID, m.Infra.ResourceVersion}, func() (host, error) {
		whole := &unstructured.Unstructured{}
		whole.SetGroupVersionKind(m.Infra.GroupVersionKind())
		if err := o.Live.Get(ctx, client.ObjectKeyFromObject(m.Infra), whole); err != nil {
			return host{}, client.IgnoreNotFound(err)
		}
		return hostIn(whole.Object), nil
	})
}

func hostIn(infraMachine map[string]any) host {
	providerID, _, _ := unstructured.NestedString(infraMachine, "spec", "providerID")
	addresses, _, _ := unstructured.NestedSlice(infraMachine, "status", "addresses")
	provisioned, _, _ := unstructured.NestedBool(infraMachine, "status", "initialization", "provisioned")
	ready, _, _ := unstructured.NestedBool(infraMachine, "status", "ready")
	return host{providerID: providerID, absent: providerID == "" && len(addresses) == 0 && !provisioned && !ready}
}

// planMachine fills in what the management cluster can tell. Health stays unknown until the workload cluster answers.
func planMachine(kcp *controlPlane, read revision.Machine, now time.Time) plan.Machine {
	machine, deletionStage := read.Machine, conditions.GetReason(read, clusterv1.MachineDeletingCondition)
	m := plan.Machine{
		Name:                 machine.Name,
		Created:              Created(machine),
		Provisioned:          provisioned(machine),
		ShowsInit:            showsInit(read.Config),
		TakesMoreLearners:    takesMoreLearners(read.Config),
		Revision:             read.Revision(),
		AwaitsBootstrap:      !read.Bootstrapped(),
		Complete:             read.Complete(),
		CertificatesExpire:   certificatesExpire(kcp, machine),
		Restored:             metav1.HasAnnotation(machine.ObjectMeta, v1alpha1.RestoredFromAnnotation),
		Update:               record.ParseUpdate(machine.Annotations[v1alpha1.UpdateAnnotation]),
		FailureDomain:        machine.Spec.FailureDomain,
		Node:                 machine.Status.NodeRef.Name,
		HealthySince:         now,
		UnhealthySince:       now,
		FailedHealthCheck:    collections.IsUnhealthy(machine),
		NeedsRemediation:     collections.IsUnhealthyAndOwnerRemediated(machine),
		RemediationRequested: annotations.HasRemediateMachine(machine),
		Replaces:             record.ParseRemediation(machine.Annotations[controlplanev1.RemediationForAnnotation]),
		WasHealthy:           metav1.HasAnnotation(machine.ObjectMeta, v1alpha1.WasHealthyAnnotation),
		Deleting:             !machine.DeletionTimestamp.IsZero(),
		Drained:              deletionStage == clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	}
	m.UpdatingInPlace, m.HalfHandedOver = handedOver(machine)
	if m.Deleting {
		m.DeletingSince = machine.DeletionTimestamp.Time
	}
	// An adopted Machine may state no version. Admission refuses one that does not parse.
	m.Version, _ = semver.ParseTolerant(cmp.Or(machine.Spec.Version, kcp.Spec.Version))
	for key := range machine.Annotations {
		switch {
		case key == clusterv1.DeleteMachineAnnotation:
			m.DeleteRequested = true
		case key == controlplanev1.PreTerminateHookCleanupAnnotation:
			m.Hooked = true
		case strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix):
			m.Drained = false
		}
	}
	for _, gate := range kcp.Spec.MachineTemplate.Spec.ReadinessGates {
		passing := metav1.ConditionTrue
		if gate.Polarity == clusterv1.NegativePolarityCondition {
			passing = metav1.ConditionFalse
		}
		if c := conditions.Get(machine, gate.ConditionType); c == nil || c.Status != passing {
			m.UnmetGates = append(m.UnmetGates, gate.ConditionType)
		}
	}
	return m
}

// certificatesExpire is zero while the Machine's status shows a date that an earlier release handed down from the spec.
func certificatesExpire(kcp *controlPlane, machine *clusterv1.Machine) time.Time {
	shown := machine.Status.CertificatesExpiryDate.Time
	// After a renewal in place, Cluster API has yet to copy the new date to the status.
	if noted, err := time.Parse(time.RFC3339, machine.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation]); err == nil {
		shown = noted
	}
	inSpec := kcp.Spec.MachineTemplate.ObjectMeta.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation]
	if handedDown, err := time.Parse(time.RFC3339, inSpec); err == nil && handedDown.Equal(shown) {
		return time.Time{}
	}
	return shown
}

// provisioned returns when a Machine's host came to exist, or zero. A condition that has changed since gives a later time,
// which only makes the planner more patient.
func provisioned(machine *clusterv1.Machine) time.Time {
	if !ptr.Deref(machine.Status.Initialization.InfrastructureProvisioned, false) {
		return time.Time{}
	}
	if changed := conditions.GetLastTransitionTime(machine, clusterv1.MachineInfrastructureReadyCondition); changed != nil {
		return changed.Time
	}
	return machine.CreationTimestamp.Time
}

func takesMoreLearners(config *bootstrapv1.KubeadmConfig) bool {
	raisesLimit := func(arg bootstrapv1.Arg) bool { return strings.HasSuffix(arg.Name, "max-learners") }
	return config == nil || slices.ContainsFunc(config.Spec.ClusterConfiguration.Etcd.Local.ExtraArgs, raisesLimit)
}

// showsInit reports whether a KubeadmConfig, which may be nil, can only be that of an initialized cluster's Machine.
func showsInit(config *bootstrapv1.KubeadmConfig) bool {
	return revision.Machine{Config: config}.Joined() || versionfacts.HasServed(config)
}

// UpdateHook is the pending hook of a Machine that has core call a runtime extension.
const UpdateHook = "UpdateMachine"

// handedOver goes by the two marks that a control plane sets, one after the other, to have an extension update a Machine.
func handedOver(machine *clusterv1.Machine) (begun, onlyBegun bool) {
	marked := metav1.HasAnnotation(machine.ObjectMeta, clusterv1.UpdateInProgressAnnotation)
	hooked := slices.Contains(strings.Split(machine.Annotations[runtimev1.PendingHooksAnnotation], ","), UpdateHook)
	return marked || hooked, marked && !hooked
}
