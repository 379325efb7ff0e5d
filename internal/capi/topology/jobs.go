package topology

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/exp/topology/desiredstate"
	"sigs.k8s.io/cluster-api/exp/topology/scope"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/limit/confine"
)

// These are the two parts of core's code that run what a class's author wrote: the defaults, patterns and CEL rules of its
// variables, and its patches and naming templates.
var (
	defaulting = confine.NewJob("class-variables", defaultAndValidate)
	generating = confine.NewJob("class-patches", generate)
)

// defaultVariables gives after's variables their defaults, and checks them. Before is nil unless an edit is to be judged.
func defaultVariables(ctx context.Context, guard *Guard, class *clusterv1.ClusterClass, before, after *clusterv1.Cluster) error {
	topology, err := run(ctx, guard, after, defaulting, variableCheck{Definitions: class.Status.Variables, Before: before, After: after})
	if err == nil {
		after.Spec.Topology = topology
	}
	return err
}

type variableCheck struct {
	Definitions   []clusterv1.ClusterClassStatusVariable
	Before, After *clusterv1.Cluster
}

func defaultAndValidate(in variableCheck) (clusterv1.Topology, error) {
	class := &clusterv1.ClusterClass{Status: clusterv1.ClusterClassStatus{Variables: in.Definitions}}
	errs := (&admission.Cluster{}).DefaultAndValidateVariables(context.Background(), in.After, in.Before, class)
	return in.After.Spec.Topology, errs.ToAggregate()
}

// generation is all that core needs to work out a control plane.
type generation struct {
	Cluster *clusterv1.Cluster
	Class   *clusterv1.ClusterClass
	// The class's three templates.
	ControlPlaneTemplate, MachineTemplate, ClusterTemplate *unstructured.Unstructured
	// Current is the control plane, or nil if there is none.
	Current        *unstructured.Unstructured
	ContractLabels map[string]string
	// Workers are those of the Cluster's topology, in its order.
	Workers []workerGroup
}

// desiredState is the control plane and the machine template that core wants.
type desiredState struct {
	ControlPlane, Template *unstructured.Unstructured
	// Waits says that core writes nothing to the control plane, which has yet to reach its own version while a newer one is asked for.
	Waits bool
	// Workers are in the order of the generation's.
	Workers []workerObjects
}

func generate(in generation) (desiredState, error) {
	// Only MachinePools would make the generator ask a workload cluster.
	noWorkloads := struct{ clustercache.ClusterCache }{}
	generator, err := desiredstate.NewGenerator(contractReader{labels: in.ContractLabels}, noWorkloads, nil, nil, nil)
	if err != nil {
		return desiredState{}, err
	}
	s := scope.New(in.Cluster)
	s.Current.ControlPlane = &scope.ControlPlaneState{Object: in.Current}
	s.Blueprint = &scope.ClusterBlueprint{
		Topology: s.Current.Cluster.Spec.Topology, ClusterClass: in.Class, InfrastructureClusterTemplate: in.ClusterTemplate,
		ControlPlane: &scope.ControlPlaneBlueprint{Template: in.ControlPlaneTemplate, InfrastructureMachineTemplate: in.MachineTemplate},
	}
	addWorkers(s, in.Workers)
	desired, err := generator.Generate(context.Background(), s)
	if err != nil {
		return desiredState{}, err
	}
	return desiredState{
		ControlPlane: desired.ControlPlane.Object, Template: desired.ControlPlane.InfrastructureMachineTemplate,
		Waits: s.UpgradeTracker.ControlPlane.IsPendingUpgrade, Workers: desiredWorkers(desired, in.Workers),
	}, nil
}

// contractReader answers the only requests that the generator makes: for the control plane's CRD, and for workers that are upgrading.
type contractReader struct {
	client.Client
	labels map[string]string
}

// Get implements client.Reader.
func (r contractReader) Get(_ context.Context, _ client.ObjectKey, crd client.Object, _ ...client.GetOption) error {
	crd.SetLabels(r.labels)
	return nil
}

// List finds nothing.
func (contractReader) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return nil
}

// Guard gives up on a class once it has passed a limit for one Cluster. Each further Cluster of a fleet would cost a
// second, to learn the same. The zero value is ready for use.
type Guard struct {
	// classes has a guardedClass for each class's key.
	classes sync.Map
}

// guardedClass has a context that ends when the class is given up, and the function that ends it.
type guardedClass struct {
	trusted context.Context
	giveUp  context.CancelFunc
}

// run does a job for a Cluster. If that Cluster's class is given up, before or meanwhile, the error is a *CannotTellError.
func run[In, Out any](ctx context.Context, guard *Guard, cluster *clusterv1.Cluster, job confine.Job[In, Out], input In) (Out, error) {
	key := cluster.GetClassKey()
	trusted, giveUp := context.WithCancel(context.Background())
	first, _ := guard.classes.LoadOrStore(key, guardedClass{trusted, giveUp})
	class := first.(guardedClass)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(class.trusted, cancel)
	defer stopWatching()

	output, err := job.Run(ctx, cluster.Namespace, input)
	switch {
	case confine.IsLimit(err):
		class.giveUp()
		err = fmt.Errorf("ClusterClass %s %w: look for a loop or a growing value in its patches, naming templates and variables", key, err)
	case err != nil && class.trusted.Err() != nil:
		err = &CannotTellError{fmt.Sprintf("ClusterClass %s passed a limit for one Cluster, and was not evaluated for the others", key)}
	}
	return output, err
}
