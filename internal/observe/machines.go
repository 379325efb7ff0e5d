package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versionfacts"
)

// machineDetails is what was read about a Machine, and is of use to the later reads alone.
type machineDetails struct {
	host host
	// unread says why the Machine's KubeadmConfig or InfraMachine, which may well exist, could not be read.
	unread string
}

func (o *Observer) machines(ctx context.Context, reader client.Reader, state *State) error {
	var list clusterv1.MachineList
	selector := client.MatchingLabelsSelector{Selector: collections.ControlPlaneSelectorForCluster(state.Cluster.Name)}
	if err := reader.List(ctx, &list, client.InNamespace(state.KCP.Namespace), selector); err != nil {
		return fmt.Errorf("listing control-plane Machines: %w", err)
	}
	unlabelled, err := o.unlabelledMachines(ctx, state, list.Items)
	if err != nil {
		return fmt.Errorf("looking for control-plane Machines that have lost their label: %w", err)
	}
	list.Items = append(list.Items, unlabelled...)
	slices.SortFunc(list.Items, func(a, b clusterv1.Machine) int {
		return cmp.Or(Created(&a).Compare(Created(&b)), cmp.Compare(a.Name, b.Name))
	})
	s := &state.Observation
	for i := range list.Items {
		machine := &list.Items[i]
		switch owner := metav1.GetControllerOf(machine); {
		case owner == nil:
			state.Orphans, s.Orphans = append(state.Orphans, machine), s.Orphans+1
			s.Unmanageable = cmp.Or(s.Unmanageable, Unadoptable(state.KCP, machine), "Adopting Machine "+machine.Name)
		case !RefersTo(*owner, state.KCP):
			s.Unmanageable = fmt.Sprintf("Control-plane Machine %s is controlled by %s %q: remove that owner reference, or the Machine", machine.Name, owner.Kind, owner.Name)
		default:
			o.addMachine(ctx, state, machine)
		}
	}
	return nil
}

// MachinesByControlPlane names an index of Machines by the name of the control plane that controls them.
const MachinesByControlPlane = "controlPlane"

// ControlPlaneOf gives a Machine's keys in that index.
func ControlPlaneOf(machine client.Object) []string {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil && owner.Kind == "KubeadmControlPlane" {
		return []string{owner.Name}
	}
	return nil
}

// unlabelledMachines returns the control plane's own Machines that a list by label has missed. Left out, each would
// lose its etcd member as a stray. Upkeep puts the labels back.
func (o *Observer) unlabelledMachines(ctx context.Context, state *State, listed []clusterv1.Machine) (missed []clusterv1.Machine, _ error) {
	if !o.IndexesMachines {
		return nil, nil
	}
	var owned clusterv1.MachineList
	byOwner := client.MatchingFields{MachinesByControlPlane: state.KCP.Name}
	if err := o.Cached.List(ctx, &owned, client.InNamespace(state.KCP.Namespace), byOwner, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range owned.Items {
		key := client.ObjectKeyFromObject(&owned.Items[i])
		if slices.ContainsFunc(listed, func(m clusterv1.Machine) bool { return m.Name == key.Name }) {
			continue
		}
		// The cache may still have one that is gone, and keeps only part of one that looks like a worker.
		var machine clusterv1.Machine
		if err := o.Live.Get(ctx, key, &machine); err == nil {
			missed = append(missed, machine)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return missed, nil
}

// RefersTo reports whether an owner reference names a control plane. The UID is left out, since a restore changes it.
func RefersTo(owner metav1.OwnerReference, kcp *controlplanev1.KubeadmControlPlane) bool {
	return owner.Kind == "KubeadmControlPlane" && owner.Name == kcp.Name
}

func (o *Observer) addMachine(ctx context.Context, state *State, machine *clusterv1.Machine) {
	s, m, details := &state.Observation, revision.Machine{Machine: machine}, machineDetails{}
	var infraErr, configErr error
	m.Config, configErr = o.kubeadmConfig(ctx, machine)
	if m.Infra, infraErr = o.infraMachine(ctx, machine); infraErr == nil {
		details.host, infraErr = o.hostOf(ctx, state, m)
	}
	if err := cmp.Or(configErr, infraErr); err != nil {
		details.unread = state.cannotRead(ctx, "The KubeadmConfig or the "+machine.Spec.InfrastructureRef.Kind+" of Machine "+machine.Name, err)
		s.Incomparable = details.unread
		// Repair goes on, unless the two objects are the only sign of the Machine's revision, its Node or kubeadm init.
		if m.Revision() == "" || !machine.Status.NodeRef.IsDefined() || s.Past.Reported != plan.InitDone {
			s.Unmanageable = cmp.Or(s.Unmanageable, details.unread)
		}
	}
	if machine.CreationTimestamp.After(s.Past.LastArrival) {
		s.Past.LastArrival = machine.CreationTimestamp.Time
	}
	state.Machines, state.details = append(state.Machines, m), append(state.details, details)
	planned := planMachine(state.KCP, m, s.Now)
	planned.Hostless = details.host.absent && planned.Node == "" && planned.Provisioned.IsZero()
	s.Machines = append(s.Machines, planned)
}

// Unadoptable says why a Machine with no controller cannot become the control plane's. It is empty if it can.
func Unadoptable(kcp *controlplanev1.KubeadmControlPlane, machine *clusterv1.Machine) string {
	if machine.Spec.Bootstrap.ConfigRef.Kind != "KubeadmConfig" {
		return fmt.Sprintf("Machine %s cannot be adopted, because no KubeadmConfig bootstraps it: delete it, or remove its control-plane label", machine.Name)
	}
	have, haveErr := semver.ParseTolerant(machine.Spec.Version)
	want, wantErr := semver.ParseTolerant(kcp.Spec.Version)
	if haveErr == nil && wantErr == nil && !util.IsSupportedVersionSkew(want, have) {
		return fmt.Sprintf("Machine %s cannot be adopted, because %s is more than one minor from spec.version: set spec.version to match it", machine.Name, machine.Spec.Version)
	}
	return ""
}

// Created returns when a Machine was first created, in whichever management cluster that was.
func Created(machine *clusterv1.Machine) time.Time {
	if first, err := time.Parse(time.RFC3339, machine.Annotations[v1alpha1.CreatedAnnotation]); err == nil {
		return first
	}
	return machine.CreationTimestamp.Time
}

// kubeadmConfig returns nil only if the API server itself has none.
func (o *Observer) kubeadmConfig(ctx context.Context, machine *clusterv1.Machine) (*bootstrapv1.KubeadmConfig, error) {
	ref, config := machine.Spec.Bootstrap.ConfigRef, &bootstrapv1.KubeadmConfig{}
	if ref.Kind != "KubeadmConfig" {
		return nil, nil
	}
	if err := o.get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}, config); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return config, nil
}

// infraMachine reads only metadata, since the cache would otherwise decode and hold every worker's too.
// It returns nil only if the API server itself has none.
func (o *Observer) infraMachine(ctx context.Context, machine *clusterv1.Machine) (*metav1.PartialObjectMetadata, error) {
	ref := machine.Spec.InfrastructureRef
	apiVersion, err := upstream.APIVersion(ctx, o.Cached, ref.GroupKind())
	if err != nil {
		return nil, err
	}
	infra, key := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: ref.Kind}}, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}
	if err := o.get(ctx, key, infra); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return infra, nil
}

// get asks the API server for what the cache lacks.
func (o *Observer) get(ctx context.Context, key client.ObjectKey, object client.Object) error {
	if err := o.Cached.Get(ctx, key, object); !apierrors.IsNotFound(err) {
		return err
	}
	return o.Live.Get(ctx, key, object)
}

// planMachine fills in what the management cluster can tell. Health stays unknown until the workload cluster answers.
func planMachine(kcp *controlplanev1.KubeadmControlPlane, read revision.Machine, now time.Time) plan.Machine {
	machine := read.Machine
	m := plan.Machine{
		Name:                 machine.Name,
		Created:              Created(machine),
		Provisioned:          provisioned(machine),
		ShowsInit:            showsInit(read.Config),
		Revision:             read.Revision(),
		AwaitsBootstrap:      !read.Bootstrapped(),
		Complete:             read.Complete(),
		CertificatesExpire:   certificatesExpire(kcp, machine),
		Restored:             metav1.HasAnnotation(machine.ObjectMeta, v1alpha1.RestoredFromAnnotation),
		UpdatingInPlace:      updatingInPlace(machine),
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
		Drained:              conditions.GetReason(machine, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	}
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
func certificatesExpire(kcp *controlplanev1.KubeadmControlPlane, machine *clusterv1.Machine) time.Time {
	shown := machine.Status.CertificatesExpiryDate.Time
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

// showsInit reports whether a KubeadmConfig, which may be nil, can only be that of an initialized cluster's Machine.
func showsInit(config *bootstrapv1.KubeadmConfig) bool {
	return revision.Machine{Config: config}.Joined() || versionfacts.HasServed(config)
}

// updatingInPlace goes by either of the marks that upstream's controller sets, one after the other, as it starts such an update.
func updatingInPlace(machine *clusterv1.Machine) bool {
	return metav1.HasAnnotation(machine.ObjectMeta, clusterv1.UpdateInProgressAnnotation) ||
		slices.Contains(strings.Split(machine.Annotations[runtimev1.PendingHooksAnnotation], ","), "UpdateMachine")
}
