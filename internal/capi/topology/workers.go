package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/exp/topology/scope"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Workers is what core would change about a Cluster's workers, by the end of any upgrade.
type Workers struct {
	// Deployments are those that would change. One that would be deleted has no replicas, and a new one has its name in the topology.
	Deployments []*clusterv1.MachineDeployment
	// Pools names the MachinePools that would change, come or go.
	Pools []string
}

// workerObjects are a MachineDeployment or a MachinePool, with its bootstrap and its infrastructure, in that order.
type workerObjects struct {
	Deployment *clusterv1.MachineDeployment
	Pool       *clusterv1.MachinePool
	Parts      [2]*unstructured.Unstructured
}

// workerGroup is one entry of a topology's workers.
type workerGroup struct {
	Name, Class string
	IsPool      bool
	Metadata    clusterv1.ObjectMeta
	// Templates are the class's, in the order of the Parts.
	Templates [2]*unstructured.Unstructured
	// Current is empty for a group that does not exist yet.
	Current workerObjects
}

// workerClass is what the two kinds of a class's workers have in common.
type workerClass struct {
	metadata  clusterv1.ObjectMeta
	templates [2]clusterv1.ClusterClassTemplateReference
}

type workerClassKey struct {
	name   string
	isPool bool
}

func workerClasses(class *clusterv1.ClusterClass) map[workerClassKey]workerClass {
	type refs = [2]clusterv1.ClusterClassTemplateReference
	classes := map[workerClassKey]workerClass{}
	for _, c := range class.Spec.Workers.MachineDeployments {
		classes[workerClassKey{c.Class, false}] = workerClass{c.Metadata, refs{c.Bootstrap.TemplateRef, c.Infrastructure.TemplateRef}}
	}
	for _, c := range class.Spec.Workers.MachinePools {
		classes[workerClassKey{c.Class, true}] = workerClass{c.Metadata, refs{c.Bootstrap.TemplateRef, c.Infrastructure.TemplateRef}}
	}
	return classes
}

// WorkerTemplates returns the references of a class that its workers are made from.
func WorkerTemplates(class *clusterv1.ClusterClass) (refs []clusterv1.ClusterClassTemplateReference) {
	for _, c := range workerClasses(class) {
		refs = append(refs, c.templates[:]...)
	}
	return refs
}

// Workers returns what core would do to the workers of a Cluster, which need not be the stored one. Its errors are those of Steps.
func (e Evaluator) Workers(ctx context.Context, cluster *clusterv1.Cluster) (changes Workers, _ error) {
	deployments, pools, err := e.storedWorkers(ctx, cluster)
	if err != nil {
		return changes, err
	}
	var groups []workerGroup
	wanted := cluster.Spec.Topology.Workers
	for _, d := range wanted.MachineDeployments {
		groups = append(groups, workerGroup{Name: d.Name, Class: d.Class, Current: workerObjects{Deployment: deployments[d.Name]}})
		delete(deployments, d.Name)
	}
	for _, p := range wanted.MachinePools {
		groups = append(groups, workerGroup{Name: p.Name, Class: p.Class, IsPool: true, Current: workerObjects{Pool: pools[p.Name]}})
		delete(pools, p.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(deployments)) {
		deployments[name].Spec.Replicas = new(int32(0))
		changes.Deployments = append(changes.Deployments, deployments[name])
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		changes.Pools = append(changes.Pools, pools[name].Name)
	}
	if len(groups) == 0 {
		return changes, nil
	}
	v, err := e.begin(ctx, cluster)
	if err != nil {
		return changes, err
	}
	v.workers = groups
	err = v.addWorkerChanges(ctx, &changes)
	return changes, err
}

// storedWorkers returns those that a topology owns, by their names in it.
func (e Evaluator) storedWorkers(ctx context.Context, cluster *clusterv1.Cluster) (
	map[string]*clusterv1.MachineDeployment, map[string]*clusterv1.MachinePool, error,
) {
	var deploymentList clusterv1.MachineDeploymentList
	var poolList clusterv1.MachinePoolList
	owned := client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name, clusterv1.ClusterTopologyOwnedLabel: ""}
	for _, list := range []struct {
		kind string
		into client.ObjectList
	}{{"MachineDeployment", &deploymentList}, {"MachinePool", &poolList}} {
		if err := e.Client.List(ctx, list.into, client.InNamespace(cluster.Namespace), owned); err != nil && !meta.IsNoMatchError(err) {
			return nil, nil, unreadable(clusterv1.GroupVersion.WithKind(list.kind).GroupKind(), client.ObjectKeyFromObject(cluster), err)
		}
	}
	deployments, pools := map[string]*clusterv1.MachineDeployment{}, map[string]*clusterv1.MachinePool{}
	for _, d := range deploymentList.Items {
		deployments[d.Labels[clusterv1.ClusterTopologyMachineDeploymentNameLabel]] = &d
	}
	for _, p := range poolList.Items {
		pools[p.Labels[clusterv1.ClusterTopologyMachinePoolNameLabel]] = &p
	}
	return deployments, pools, nil
}

func (v *evaluation) addWorkerChanges(ctx context.Context, changes *Workers) error {
	for i := range v.workers {
		if err := v.readParts(ctx, &v.workers[i]); err != nil {
			return err
		}
	}
	desired, err := v.desire(ctx, nil)
	if err != nil {
		return err
	}
	for i, group := range v.workers {
		add := v.addDeployment
		if group.IsPool {
			add = v.addPool
		}
		if err := add(ctx, changes, group, desired.Workers[i]); err != nil {
			return err
		}
	}
	return nil
}

// machineSpec returns nil if there are no objects.
func (w workerObjects) machineSpec() *clusterv1.MachineSpec {
	switch {
	case w.Deployment != nil:
		return &w.Deployment.Spec.Template.Spec
	case w.Pool != nil:
		return &w.Pool.Spec.Template.Spec
	}
	return nil
}

func partRefs(machine *clusterv1.MachineSpec) [2]*clusterv1.ContractVersionedObjectReference {
	return [2]*clusterv1.ContractVersionedObjectReference{&machine.Bootstrap.ConfigRef, &machine.InfrastructureRef}
}

// readParts reads a group's templates in its class, and what core has made of them so far.
func (v *evaluation) readParts(ctx context.Context, group *workerGroup) (err error) {
	class, known := workerClasses(v.class)[workerClassKey{group.Class, group.IsPool}]
	if !known {
		return v.refused("its workers do not fit the ClusterClass", fmt.Errorf("add the class %s to spec.workers there", group.Class))
	}
	group.Metadata = class.metadata
	for i, ref := range class.templates {
		key := client.ObjectKey{Namespace: v.class.Namespace, Name: ref.Name}
		if group.Templates[i], err = v.read(ctx, ref.GroupVersionKind(), key); err != nil {
			return err
		}
		machine := group.Current.machineSpec()
		// A bootstrap template of another provider has nothing to be compared with.
		if machine == nil || partRefs(machine)[i].APIGroup != ref.GroupVersionKind().Group {
			continue
		}
		own := partRefs(machine)[i]
		kind := own.GroupKind().WithVersion(ref.GroupVersionKind().Version)
		group.Current.Parts[i], err = v.read(ctx, kind, client.ObjectKey{Namespace: v.cluster.Namespace, Name: own.Name})
		if _, missing := errors.AsType[*MissingError](err); missing {
			// Core deletes a template as soon as it has made the next one.
			return &CannotTellError{"the templates of some workers are missing, or are just being replaced"}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// addWorkers gives the generator the workers as if they had the topology's version already, so that it answers for the last step.
func addWorkers(s *scope.Scope, groups []workerGroup) {
	s.Blueprint.MachineDeployments = map[string]*scope.MachineDeploymentBlueprint{}
	s.Current.MachineDeployments = scope.MachineDeploymentsStateMap{}
	s.Blueprint.MachinePools, s.Current.MachinePools = map[string]*scope.MachinePoolBlueprint{}, scope.MachinePoolsStateMap{}
	for _, g := range groups {
		if g.IsPool {
			s.Blueprint.MachinePools[g.Class] = &scope.MachinePoolBlueprint{
				Metadata: g.Metadata, BootstrapTemplate: g.Templates[0], InfrastructureMachinePoolTemplate: g.Templates[1],
			}
		} else {
			s.Blueprint.MachineDeployments[g.Class] = &scope.MachineDeploymentBlueprint{
				Metadata: g.Metadata, BootstrapTemplate: g.Templates[0], InfrastructureMachineTemplate: g.Templates[1],
			}
		}
		parts := g.Current.Parts
		if pool := g.Current.Pool.DeepCopy(); pool != nil {
			// With a status, the generator would ask the workload cluster.
			pool.Spec.Template.Spec.Version, pool.Status = s.Blueprint.Topology.Version, clusterv1.MachinePoolStatus{}
			s.Current.MachinePools[g.Name] = &scope.MachinePoolState{
				Object: pool, BootstrapObject: parts[0], InfrastructureMachinePoolObject: parts[1],
			}
		}
		if d := g.Current.Deployment.DeepCopy(); d != nil {
			d.Spec.Template.Spec.Version = s.Blueprint.Topology.Version
			s.Current.MachineDeployments[g.Name] = &scope.MachineDeploymentState{
				Object: d, BootstrapTemplate: parts[0], InfrastructureMachineTemplate: parts[1],
			}
		}
	}
}

func desiredWorkers(desired *scope.ClusterState, groups []workerGroup) (workers []workerObjects) {
	type parts = [2]*unstructured.Unstructured
	for _, g := range groups {
		if g.IsPool {
			p := desired.MachinePools[g.Name]
			workers = append(workers, workerObjects{Pool: p.Object, Parts: parts{p.BootstrapObject, p.InfrastructureMachinePoolObject}})
		} else {
			d := desired.MachineDeployments[g.Name]
			workers = append(workers, workerObjects{Deployment: d.Object, Parts: parts{d.BootstrapTemplate, d.InfrastructureMachineTemplate}})
		}
	}
	return workers
}

// addDeployment adds a MachineDeployment if core would change its size, or anything that replaces its Machines.
func (v *evaluation) addDeployment(ctx context.Context, changes *Workers, group workerGroup, desired workerObjects) error {
	stored, wanted := group.Current.Deployment, desired.Deployment
	if stored == nil {
		wanted.Name = group.Name
		changes.Deployments = append(changes.Deployments, wanted)
		return nil
	}
	if stored.Spec.Template.Spec.Version != v.cluster.Spec.Topology.Version && Defers(v.cluster.Spec.Topology, group.Name) {
		return nil
	}
	d := stored.DeepCopy()
	machine := &d.Spec.Template.Spec
	for i, current := range group.Current.Parts {
		ref := partRefs(machine)[i]
		if *ref = *partRefs(desired.machineSpec())[i]; current == nil {
			continue
		}
		step, err := v.storeTemplate(ctx, current, desired.Parts[i])
		if err != nil {
			return err
		}
		ref.Name = step.Template.GetName()
	}
	machine.Version, machine.FailureDomain = desired.machineSpec().Version, desired.machineSpec().FailureDomain
	if wanted.Spec.Replicas != nil {
		d.Spec.Replicas = wanted.Spec.Replicas
	}
	if !wanted.Spec.Rollout.After.IsZero() {
		d.Spec.Rollout.After = wanted.Spec.Rollout.After
	}
	if !equality.Semantic.DeepEqual(stored.Spec, d.Spec) {
		changes.Deployments = append(changes.Deployments, d)
	}
	return nil
}

// Defers reports whether a topology keeps a MachineDeployment at its version, and so has core leave it alone.
func Defers(topology clusterv1.Topology, name string) bool {
	for _, d := range topology.Workers.MachineDeployments {
		if _, holdsTheRest := d.Metadata.Annotations[clusterv1.ClusterTopologyHoldUpgradeSequenceAnnotation]; holdsTheRest {
			return true
		}
		if d.Name == name {
			_, deferred := d.Metadata.Annotations[clusterv1.ClusterTopologyDeferUpgradeAnnotation]
			return deferred
		}
	}
	return false
}

// addPool adds a MachinePool if core would change it or its parts, which it edits in place.
func (v *evaluation) addPool(_ context.Context, changes *Workers, group workerGroup, desired workerObjects) error {
	stored, wanted := group.Current.Pool, desired.Pool
	if stored == nil {
		changes.Pools = append(changes.Pools, group.Name)
		return nil
	}
	changed := stored.Spec.Template.Spec.Version != wanted.Spec.Template.Spec.Version ||
		!slices.Equal(stored.Spec.FailureDomains, wanted.Spec.FailureDomains) ||
		(wanted.Spec.Replicas != nil && !equality.Semantic.DeepEqual(stored.Spec.Replicas, wanted.Spec.Replicas))
	for i, current := range group.Current.Parts {
		if changed = changed || current == nil; changed {
			break
		}
		merged, err := v.merge("its MachinePool would be refused", current, intentOf(desired.Parts[i]))
		if err != nil {
			return err
		}
		changed = !equality.Semantic.DeepEqual(current.Object["spec"], merged.Object["spec"])
	}
	if changed {
		changes.Pools = append(changes.Pools, stored.Name)
	}
	return nil
}
