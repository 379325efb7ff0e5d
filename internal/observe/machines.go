package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/upstream"
)

func (o *Observer) machines(ctx context.Context, reader client.Reader, state *State) error {
	var list clusterv1.MachineList
	selector := client.MatchingLabelsSelector{Selector: collections.ControlPlaneSelectorForCluster(state.Cluster.Name)}
	if err := reader.List(ctx, &list, client.InNamespace(state.KCP.Namespace), selector); err != nil {
		return fmt.Errorf("listing control-plane Machines: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b clusterv1.Machine) int {
		return cmp.Or(Created(&a).Compare(Created(&b)), cmp.Compare(a.Name, b.Name))
	})
	s := &state.Observation
	for i := range list.Items {
		machine := &list.Items[i]
		switch owner := metav1.GetControllerOf(machine); {
		case owner == nil:
			state.Orphans = append(state.Orphans, machine)
			s.Unready = cmp.Or(s.Unready, Unadoptable(state.KCP, machine), "Adopting Machine "+machine.Name)
		case owner.Kind != "KubeadmControlPlane" || owner.Name != state.KCP.Name:
			s.Unready = fmt.Sprintf("Control-plane Machine %s is controlled by %s %q: remove that owner reference, or the Machine", machine.Name, owner.Kind, owner.Name)
		default:
			m, err := o.withDependents(ctx, machine)
			if err != nil {
				return err
			}
			providerID, err := o.providerID(ctx, state, m)
			if err != nil {
				return fmt.Errorf("reading the %s of Machine %s: %w", m.Infra.Kind, m.Name, err)
			}
			state.Machines, state.providerIDs = append(state.Machines, m), append(state.providerIDs, providerID)
			s.Machines = append(s.Machines, planMachine(state.KCP, machine, s.Now))
		}
	}
	return nil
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

func (o *Observer) withDependents(ctx context.Context, machine *clusterv1.Machine) (m revision.Machine, err error) {
	m.Machine = machine
	if m.Infra, err = o.infraMachine(ctx, machine); err != nil {
		return m, err
	}
	if ref := machine.Spec.Bootstrap.ConfigRef; ref.Kind == "KubeadmConfig" {
		config, key := &bootstrapv1.KubeadmConfig{}, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}
		if err = o.get(ctx, key, config); err == nil {
			m.Config = config
		}
	}
	if client.IgnoreNotFound(err) != nil {
		return m, fmt.Errorf("reading the KubeadmConfig of Machine %s: %w", machine.Name, err)
	}
	return m, nil
}

// infraMachine reads only metadata, since the cache would otherwise decode and hold every worker's too.
// It returns nil only if the API server itself has none.
func (o *Observer) infraMachine(ctx context.Context, machine *clusterv1.Machine) (*metav1.PartialObjectMetadata, error) {
	ref := machine.Spec.InfrastructureRef
	apiVersion, err := upstream.APIVersion(ctx, o.Cached, ref.GroupKind())
	if err != nil {
		// Not wrapped, or a missing CRD would pass for an object that was deleted.
		return nil, errors.New(err.Error())
	}
	infra, key := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: ref.Kind}}, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}
	if err := o.get(ctx, key, infra); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return infra, nil
}

// providerID takes it from the InfraMachine until Cluster API has copied it, which it never does to a deleting Machine.
func (o *Observer) providerID(ctx context.Context, state *State, m revision.Machine) (string, error) {
	if m.Spec.ProviderID != "" || m.Infra == nil {
		return m.Spec.ProviderID, nil
	}
	return state.results.providerIDs.get(specOf(m.Infra), func() (string, error) {
		whole := &unstructured.Unstructured{}
		whole.SetGroupVersionKind(m.Infra.GroupVersionKind())
		err := o.Live.Get(ctx, client.ObjectKeyFromObject(m.Infra), whole)
		providerID, _, _ := unstructured.NestedString(whole.Object, "spec", "providerID")
		return providerID, client.IgnoreNotFound(err)
	})
}

// get asks the API server for what the cache lacks.
func (o *Observer) get(ctx context.Context, key client.ObjectKey, object client.Object) error {
	if err := o.Cached.Get(ctx, key, object); !apierrors.IsNotFound(err) {
		return err
	}
	return o.Live.Get(ctx, key, object)
}

// provided reads an infrastructure provider's object. It returns nil only if the API server itself has none.
func (o *Observer) provided(ctx context.Context, ref clusterv1.ContractVersionedObjectReference, namespace string) (*unstructured.Unstructured, error) {
	object, err := external.GetObjectFromContractVersionedRef(ctx, o.Cached, ref, namespace)
	if apierrors.IsNotFound(err) {
		object, err = external.GetObjectFromContractVersionedRef(ctx, o.Live, ref, namespace)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// planMachine fills in what the Machine object alone can tell. Health stays unknown until the workload cluster answers.
func planMachine(kcp *controlplanev1.KubeadmControlPlane, machine *clusterv1.Machine, now time.Time) plan.Machine {
	m := plan.Machine{
		Name:                 machine.Name,
		Created:              Created(machine),
		FailureDomain:        machine.Spec.FailureDomain,
		Node:                 machine.Status.NodeRef.Name,
		HealthySince:         now,
		UnhealthySince:       now,
		FailedHealthCheck:    collections.IsUnhealthy(machine),
		NeedsRemediation:     collections.IsUnhealthyAndOwnerRemediated(machine),
		RemediationRequested: annotations.HasRemediateMachine(machine),
		Replaces:             readRemediation(machine.Annotations[controlplanev1.RemediationForAnnotation]),
		Deleting:             !machine.DeletionTimestamp.IsZero(),
		Drained:              conditions.GetReason(machine, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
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
	if days, expiry := kcp.Spec.Rollout.Before.CertificatesExpiryDays, machine.Status.CertificatesExpiryDate; days > 0 && !expiry.IsZero() {
		m.CertificatesDue = expiry.Add(-time.Duration(days) * 24 * time.Hour)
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

func (o *Observer) workers(ctx context.Context, reader client.Reader, state *State) error {
	inCluster := []client.ListOption{client.InNamespace(state.Cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: state.Cluster.Name}}
	var machines clusterv1.MachineList
	if err := reader.List(ctx, &machines, inCluster...); err != nil {
		return fmt.Errorf("listing the Cluster's Machines: %w", err)
	}
	var pools clusterv1.MachinePoolList
	if feature.Gates.Enabled(feature.MachinePool) {
		if err := reader.List(ctx, &pools, inCluster...); err != nil {
			return fmt.Errorf("listing the Cluster's MachinePools: %w", err)
		}
	}
	s := &state.Observation
	for _, machine := range machines.Items {
		if !slices.ContainsFunc(s.Machines, func(own plan.Machine) bool { return own.Name == machine.Name }) {
			s.Workers = append(s.Workers, "Machine "+machine.Name)
		}
	}
	for _, pool := range pools.Items {
		s.Workers = append(s.Workers, "MachinePool "+pool.Name)
	}
	slices.Sort(s.Workers)
	return nil
}
