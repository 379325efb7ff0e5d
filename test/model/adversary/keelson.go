package adversary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
)

// The invariants.
var (
	errAdmitsUnapproved = errors.New("content is admitted that no unused approval lets through")
	errBuildsUnadmitted = errors.New("a new Machine, or CoreDNS, would get content that was never admitted")
	errPassesForCurrent = errors.New("a Machine with another file passes for current")
	errNeedlessMachine  = errors.New("a Machine is replaced by one that is no different")
	errIgnoresApproval  = errors.New("an approved change rests, though nothing holds it")
)

// distortion makes a faulty Keelson of the real one, by changing what it has observed.
type distortion func(*plan.Observation)

func (w *world) observer() *observe.Observer {
	objects := server{world: w}
	return &observe.Observer{Cached: objects, Live: objects, GatesOnly: true, Clock: clocktesting.NewFakePassiveClock(now)}
}

// observe reads the world, and adds that all is well in the workload cluster.
func (w *world) observe(ctx context.Context) (*observe.State, error) {
	state, err := w.observer().Management(ctx, w.KCP, cluster)
	if err != nil {
		return nil, err
	}
	o := &state.Observation
	// With external etcd there are no members to follow.
	o.ExternalEtcd, o.Certificates, o.KubeadmConfig, o.Reachable = true, plan.Certificates{}, plan.ConfigSynced, len(o.Machines) > 0
	o.Past.ClusterInitialized = o.Past.Reported == plan.InitDone
	for i := range o.Machines {
		m := &o.Machines[i]
		m.Node, m.Components, m.NodeReady, m.HealthySince = m.Name, plan.Healthy, plan.Healthy, time.Time{}
	}
	o.UnusedName = "a"
	if slices.ContainsFunc(w.Machines, func(m machine) bool { return m.Object.Name == o.UnusedName }) {
		o.UnusedName = "b"
	}
	return state, errors.Join(state.ReadErrors...)
}

// pass is one pass of Keelson's loop, judged by the truth.
func (w *world) pass(ctx context.Context, distort distortion) (did string, _ error) {
	state, err := w.observe(ctx)
	if err != nil {
		return "", err
	}
	distort(&state.Observation)
	d := plan.Next(state.Observation)
	inForce := contentOf(state.Effective, state.Admitted.Template)
	if len(state.Machines) > 0 && !slices.Contains(w.Admitted, inForce) {
		return d.Why().Message, fmt.Errorf("%w: %+v", errBuildsUnadmitted, inForce)
	}
	if err := w.keepUp(ctx, state); err != nil {
		return "", err
	}
	switch action := d.Action().(type) { // The rest are for etcd and for sick Machines, which this world lacks.
	case plan.UpdateRecord:
		err = w.store(ctx, state, d, inForce)
	case plan.CreateInitMachine:
		err = w.create(state, action.Machine, false, inForce)
	case plan.CreateMachine:
		err = w.create(state, action.Machine, true, inForce)
	case plan.DeleteMachine:
		w.Machines = slices.DeleteFunc(w.Machines, func(m machine) bool { return m.Object.Name == action.Machine })
	case plan.UpdateAddons:
		err = w.judgeRest(state, inForce)
	}
	return d.Why().Message, err
}

// keepUp is the part of upkeep that bears on revisions.
func (w *world) keepUp(ctx context.Context, state *observe.State) error {
	for i, seen := range state.Machines {
		desired, err := upstream.UpdatedMachine(w.KCP, cluster, seen.Machine)
		if err != nil {
			return err
		}
		if stamp := state.Observation.Stamp(state.Observation.Machines[i]); stamp != "" {
			revision.Stamp(desired, stamp, state.MachineDigest(seen, stamp))
		}
		desired.Annotations[v1alpha1.CreatedAnnotation] = seen.Annotations[v1alpha1.CreatedAnnotation]
		kept := seen.DeepCopy()
		kept.Annotations = desired.Annotations
		// Cluster API shows this annotation in the status.
		kept.Status.CertificatesExpiryDate.Time, _ = time.Parse(time.RFC3339, kept.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation])
		w.Machines[slices.IndexFunc(w.Machines, func(m machine) bool { return m.Object.Name == kept.Name })].Object = kept
	}
	if !state.Observation.RecordStands() {
		return nil
	}
	return state.History.Mend(ctx, server{world: w}, w.KCP, cluster.Name, state.Admitted)
}

func (w *world) store(ctx context.Context, state *observe.State, d plan.Decision, inForce content) error {
	record.Write(&w.KCP.ObjectMeta, d.Record)
	if !d.Admits {
		return nil
	}
	admitted := state.Revision(d.Record.Admitted)
	next := contentOf(admitted.Into(w.KCP), admitted.Template)
	if isNew := next != inForce || !slices.Contains(w.Admitted, next); isNew {
		if !w.lets(next) {
			return fmt.Errorf("%w: %+v", errAdmitsUnapproved, next)
		}
		w.Consents = nil
		if !slices.Contains(w.Admitted, next) {
			w.Admitted = append(w.Admitted, next)
		}
	}
	return state.History.Admit(ctx, server{world: w}, w.KCP, cluster.Name, admitted)
}

// lets reports whether the policy, as its owner means it, lets some content through.
func (w *world) lets(c content) bool {
	if w.PolicyMissing {
		return w.Freed
	}
	return slices.ContainsFunc(w.Consents, func(given consent) bool {
		return given.Content == c && (given.Expedited || !w.Frozen)
	})
}

func (w *world) create(state *observe.State, name string, join bool, built content) error {
	if len(w.Machines) > 0 && w.Machines[0].Built.File == built.File && w.Machines[0].Built.JoinFlag == built.JoinFlag {
		return errNeedlessMachine
	}
	object, err := upstream.NewMachine(state.Effective, cluster, "")
	config, configErr := upstream.NewKubeadmConfig(state.Effective, cluster, join, name)
	infra, infraErr := upstream.NewInfraMachine(state.Effective, cluster, state.Admitted.Template, name)
	if err := errors.Join(err, configErr, infraErr); err != nil {
		return err
	}
	object.Name, object.UID, object.Spec.ProviderID = name, types.UID(name), name
	object.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmConfig", Name: name}
	object.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: infra.GroupVersionKind().Group, Kind: infra.GetKind(), Name: name}
	revision.Stamp(object, state.Admitted.Name, state.Admitted.MachineDigest)
	// Each is a second younger than the last, and all are a day old.
	created := now.Add(-24 * time.Hour)
	if len(state.Machines) > 0 {
		created = observe.Created(state.Machines[len(state.Machines)-1].Machine).Add(time.Second)
	}
	object.Annotations[v1alpha1.CreatedAnnotation] = created.Format(time.RFC3339)
	w.Machines = append(w.Machines, machine{Object: object, Config: config, Infra: meta.AsPartialObjectMetadata(infra), Built: built})
	w.KCP.Status.Initialization.ControlPlaneInitialized = new(true)
	return nil
}

func (w *world) judgeRest(state *observe.State, inForce content) error {
	for i, seen := range state.Observation.Machines {
		if seen.MatchesSpec && state.Machines[i].Config.Spec.Files[0].Content != w.spec().File {
			return errPassesForCurrent
		}
	}
	if len(w.Consents) == 0 || inForce == w.spec() || !w.lets(w.spec()) {
		return nil
	}
	if last := w.Consents[len(w.Consents)-1]; last.Content == w.spec() && (last.Expedited || !w.PolicyMissing) {
		return errIgnoresApproval
	}
	return nil
}
