package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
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
			state.Orphans = append(state.Orphans, machine)
			s.Orphans++
			s.Unmanageable = cmp.Or(s.Unmanageable, Unadoptable(state.KCP, machine), "Adopting Machine "+machine.Name)
		case !RefersTo(*owner, state.KCP):
			s.Unmanageable = fmt.Sprintf("Control-plane Machine %s is controlled by %s %q: remove that owner reference, or the Machine",
				machine.Name, owner.Kind, owner.Name)
		case metav1.HasAnnotation(machine.ObjectMeta, v1alpha1.StagedForAnnotation):
			o.addStaged(ctx, state, machine)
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

// addStaged keeps a Machine from every count, comparison and operation but its restore's.
func (o *Observer) addStaged(ctx context.Context, state *State, machine *clusterv1.Machine) {
	m, recovery := revision.Machine{Machine: machine}, &state.Observation.Recovery
	// Without the first the receipt counts as unread, and without the second the Machine may have a host.
	m.Config, _ = o.kubeadmConfig(ctx, machine)
	m.Infra, _ = o.infraMachine(ctx, machine)
	staged := plan.StagedMachine{Machine: planMachine(state.KCP, m, state.Observation.Now)}
	if host, err := o.hostOf(ctx, state, m); err == nil {
		staged.Hostless = host.absent && staged.Provisioned.IsZero()
	}
	staged.For = machine.Annotations[v1alpha1.StagedForAnnotation]
	state.Staged, recovery.Staged = append(state.Staged, m), append(recovery.Staged, staged)
}

// Unadoptable says why a Machine with no controller cannot become the control plane's. It is empty if it can.
func Unadoptable(kcp *controlplanev1.KubeadmControlPlane, machine *clusterv1.Machine) string {
	prefix := "Machine " + machine.Name + " cannot be adopted, because "
	if machine.Spec.Bootstrap.ConfigRef.Kind != "KubeadmConfig" {
		return prefix + "no KubeadmConfig bootstraps it: delete it, or remove its control-plane label"
	}
	have, haveErr := semver.ParseTolerant(machine.Spec.Version)
	want, wantErr := semver.ParseTolerant(kcp.Spec.Version)
	if haveErr == nil && wantErr == nil && !util.IsSupportedVersionSkew(want, have) {
		return prefix + machine.Spec.Version + " is more than one minor from spec.version: set spec.version to match it"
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
	infra := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: ref.Kind}}
	if err := o.get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}, infra); err != nil {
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

// nextMachine draws a name for a further Machine, and checks that the stored name has not gone to someone else's.
func (o *Observer) nextMachine(ctx context.Context, state *State) {
	s := &state.Observation
	var problem string
	var err error
	s.UnusedName, err = upstream.MachineName(ctx, state.Effective, state.Cluster)
	switch _, invalid := errors.AsType[*confine.WorkError](err); {
	case invalid:
		problem = "no name can be made from spec.machineNaming.template: correct it"
	case confine.IsLimit(err):
		problem = "spec.machineNaming.template " + err.Error() + ": take out the loop or the growing value"
	case err != nil:
		problem = state.cannotRead(ctx, "The output of spec.machineNaming.template", err)
	}
	s.Admitted.Unbuildable = cmp.Or(s.Admitted.Unbuildable, problem)

	name := s.Record.NextMachine.Name
	if name == "" || slices.ContainsFunc(s.Machines, func(m plan.Machine) bool { return m.Name == name }) {
		return
	}
	machine := &clusterv1.Machine{}
	switch err := o.Live.Get(ctx, client.ObjectKey{Namespace: state.KCP.Namespace, Name: name}, machine); {
	case err == nil:
		// The control plane's own Machine may have appeared only after the Machines were listed.
		owner := metav1.GetControllerOf(machine)
		s.NextMachineNameTaken = owner == nil || !RefersTo(*owner, state.KCP)
	case client.IgnoreNotFound(err) != nil:
		s.Admitted.Unbuildable = cmp.Or(s.Admitted.Unbuildable, state.cannotRead(ctx, "Machine "+name, err))
	}
}
