// Package topology works out what Cluster API's topology controller ("core") would make of a Cluster's Machines.
// It runs core's own code for the variables, the patches and the upgrade plan, under the limits of package confine, and stores nothing.
package topology

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/localapply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
)

var (
	controlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane").GroupKind()
	templateKind     = controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneTemplate").GroupKind()
)

// Evaluator evaluates classes. It is safe for concurrent use.
type Evaluator struct {
	// Client may serve classes and templates that are not stored yet. It is sent no write but a dry run.
	Client client.Client
	Merger *localapply.Merger
	Guard  *Guard
	// PutBack, if set, is the version that Keelson returns the control plane to before core writes to it.
	PutBack string
}

// Step is a control plane as core leaves it until its Machines have caught up. An upgrade has one for each version.
type Step struct {
	// ControlPlane is in the API version of the class's template.
	ControlPlane *unstructured.Unstructured
	// Template is the infrastructure machine template that ControlPlane names.
	Template *unstructured.Unstructured
	// Rotation names the fields for which core would make Template anew. It then gives it a random name, for which
	// the one here only stands in.
	Rotation []string
	// Changed is false if core would leave the control plane as it was before this step.
	Changed bool
	// Estimated is true if the API server has not seen a change, so that its defaults and webhooks may add to it.
	Estimated bool
}

// evaluation is the work on one Cluster.
type evaluation struct {
	Evaluator
	cluster *clusterv1.Cluster
	class   *clusterv1.ClusterClass
	// The class's three templates.
	controlPlaneTemplate, machineTemplate, clusterTemplate *unstructured.Unstructured
	// contractLabels are those of the control plane's CRD, by which core tells the contract of each API version.
	contractLabels map[string]string
	// workers is empty unless the evaluation is about them.
	workers []workerGroup
}

// Steps returns what core would do to the control plane of a Cluster, which need not be the stored one. There is at
// least one Step. Workers and hooks can delay a step but not change it, and are left out.
// The error is one of this package's, unless a request failed.
func (e Evaluator) Steps(ctx context.Context, cluster *clusterv1.Cluster) ([]Step, error) {
	v, err := e.begin(ctx, cluster)
	if err != nil {
		return nil, err
	}
	v.cluster.Spec.Topology.Workers = clusterv1.WorkersTopology{}
	if !cluster.Spec.ControlPlaneRef.IsDefined() {
		step, err := v.create(ctx)
		return []Step{step}, err
	}

	current, err := v.readCurrent(ctx)
	if err != nil {
		return nil, err
	}
	if e.PutBack != "" {
		_ = unstructured.SetNestedField(current.ControlPlane.Object, e.PutBack, "spec", "version") // A stored control plane has a spec.
		current.ControlPlane = settled(current.ControlPlane)
	}
	target := cluster.Spec.Topology.Version
	if v.class.Spec.Upgrade.External.GenerateUpgradePlanExtension != "" && versionOf(current.ControlPlane) != target {
		return nil, &CannotTellError{fmt.Sprintf("ClusterClass %s has an extension choose the steps of an upgrade", cluster.GetClassKey())}
	}
	var steps []Step
	// Core raises the version in every step but the first, and refuses an upgrade plan that does not end at the target.
	for len(steps) == 0 || versionOf(current.ControlPlane) != target {
		was := versionOf(current.ControlPlane)
		if current, err = v.next(ctx, current, len(steps) == 0 && e.PutBack == ""); err != nil {
			return nil, err
		}
		if len(steps) > 0 && versionOf(current.ControlPlane) == was {
			return nil, &CannotTellError{fmt.Sprintf("Cluster API finds no way from %s to %s", was, target)}
		}
		steps = append(steps, current)
		current = Step{ControlPlane: settled(current.ControlPlane), Template: current.Template}
	}
	return steps, nil
}

// begin reads a Cluster's class, and fills in the defaults of its variables.
func (e Evaluator) begin(ctx context.Context, cluster *clusterv1.Cluster) (*evaluation, error) {
	v := &evaluation{Evaluator: e, cluster: cluster.DeepCopy()}
	if err := v.readClass(ctx); err != nil {
		return nil, err
	}
	if err := defaultVariables(ctx, v.Guard, v.class, nil, v.cluster); err != nil {
		return nil, v.failure("its variables do not fit the ClusterClass", err)
	}
	return v, nil
}

// next returns what core would write, given the current control plane and template. Stored says that those are real.
func (v *evaluation) next(ctx context.Context, current Step, stored bool) (Step, error) {
	desired, err := v.desire(ctx, current.ControlPlane)
	if err != nil || desired.Waits {
		return current, err
	}
	step, err := v.storeTemplate(ctx, current.Template, desired.Template)
	if err != nil {
		return step, err
	}
	if len(step.Rotation) > 0 {
		// Patches can read the template's name, so core's next pass may have more to write.
		renamed := current.ControlPlane.DeepCopy()
		if err := unstructured.SetNestedField(renamed.Object, step.Template.GetName(), templateNamePath(renamed)...); err != nil {
			return step, err
		}
		if desired, err = v.desire(ctx, renamed); err != nil {
			return step, err
		}
	}
	return v.storeControlPlane(ctx, step, current.ControlPlane, desired.ControlPlane, stored)
}

// desire returns core's desired state, given the current control plane or nil.
func (v *evaluation) desire(ctx context.Context, current *unstructured.Unstructured) (desiredState, error) {
	desired, err := run(ctx, v.Guard, v.cluster, generating, generation{
		Cluster: v.cluster, Class: v.class, ContractLabels: v.contractLabels, Current: current, Workers: v.workers,
		ControlPlaneTemplate: v.controlPlaneTemplate, MachineTemplate: v.machineTemplate, ClusterTemplate: v.clusterTemplate,
	})
	return desired, v.failure("Cluster API could not apply the ClusterClass", err)
}

// failure turns the error of one of this package's jobs into a refusal, unless the job came to no verdict.
func (v *evaluation) failure(what string, err error) error {
	if _, refused := errors.AsType[*confine.WorkError](err); refused || confine.IsLimit(err) {
		return v.refused(what, err)
	}
	return err
}

func (v *evaluation) readClass(ctx context.Context) (err error) {
	key := v.cluster.GetClassKey()
	v.class = &clusterv1.ClusterClass{}
	if err := v.Client.Get(ctx, key, v.class); err != nil {
		return unreadable(clusterv1.GroupVersion.WithKind("ClusterClass").GroupKind(), key, err)
	}
	controlPlane := v.class.Spec.ControlPlane
	switch {
	case controlPlane.TemplateRef.GroupVersionKind().GroupKind() != templateKind:
		return ErrOtherProvider
	case hasExternalPatches(v.class):
		return &CannotTellError{fmt.Sprintf("ClusterClass %s has external patches, which only Cluster API may call", key)}
	case !controlPlane.MachineInfrastructure.TemplateRef.IsDefined():
		return v.refused("the ClusterClass gives no machine template", fmt.Errorf("set spec.controlPlane.machineInfrastructure in %s", key))
	}
	MarkReconciled(v.class)
	into := []**unstructured.Unstructured{&v.controlPlaneTemplate, &v.machineTemplate, &v.clusterTemplate}
	for i, ref := range Templates(v.class) {
		if *into[i], err = v.read(ctx, ref.GroupVersionKind(), client.ObjectKey{Namespace: key.Namespace, Name: ref.Name}); err != nil {
			return err
		}
	}
	if v.contractLabels, err = upstream.CRDLabels(ctx, v.Client, controlPlaneKind); err != nil {
		return fmt.Errorf("reading the CRD of %s: %w", controlPlaneKind.Kind, err)
	}
	return nil
}

// readCurrent reads the control plane and its template as core does: in the API versions of the class's templates.
func (v *evaluation) readCurrent(ctx context.Context) (current Step, err error) {
	key := client.ObjectKey{Namespace: v.cluster.Namespace, Name: v.cluster.Spec.ControlPlaneRef.Name}
	kind := controlPlaneKind.WithVersion(v.controlPlaneTemplate.GroupVersionKind().Version)
	if current.ControlPlane, err = v.read(ctx, kind, key); err != nil {
		return current, err
	}
	key.Name, _, _ = unstructured.NestedString(current.ControlPlane.Object, templateNamePath(current.ControlPlane)...)
	current.Template, err = v.read(ctx, v.machineTemplate.GroupVersionKind(), key)
	return current, err
}

func (v *evaluation) read(ctx context.Context, kind schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	if err := v.Client.Get(ctx, key, object); err != nil {
		return nil, unreadable(kind.GroupKind(), key, err)
	}
	if object.GroupVersionKind() != kind {
		return nil, &CannotTellError{fmt.Sprintf("%s %s is written as %s, and only the API server can convert it to the ClusterClass's %s",
			kind.Kind, key, object.GetAPIVersion(), kind.Version)}
	}
	return object, nil
}

func unreadable(kind schema.GroupKind, key client.ObjectKey, err error) error {
	switch {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return &MissingError{kind, key}
	case apierrors.IsForbidden(err):
		return &CannotTellError{fmt.Sprintf("you may not read %s objects in namespace %s", kind.Kind, key.Namespace)}
	}
	return fmt.Errorf("reading %s %s: %w", kind.Kind, key, err)
}

func (v *evaluation) refused(what string, cause error, objects ...*unstructured.Unstructured) error {
	cluster, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(v.cluster) // API types always convert.
	refusal := &RefusedError{What: what, Cause: cause, Objects: []map[string]any{cluster}}
	for _, object := range objects {
		refusal.Objects = append(refusal.Objects, object.Object)
	}
	return refusal
}

func versionOf(controlPlane *unstructured.Unstructured) string {
	version, _, _ := unstructured.NestedString(controlPlane.Object, "spec", "version")
	return version
}

// settled returns a control plane with the status that tells core that every Machine has its version.
func settled(controlPlane *unstructured.Unstructured) *unstructured.Unstructured {
	controlPlane = controlPlane.DeepCopy()
	controlPlane.Object["status"] = map[string]any{"version": versionOf(controlPlane)}
	return controlPlane
}

func templateNamePath(controlPlane *unstructured.Unstructured) []string {
	if controlPlane.GroupVersionKind().Version == "v1beta1" {
		return []string{"spec", "machineTemplate", "infrastructureRef", "name"}
	}
	return []string{"spec", "machineTemplate", "spec", "infrastructureRef", "name"}
}

// ControlPlanesAt returns what a Cluster's class asks of its control plane at each of some versions. Unlike Steps it makes no
// dry run and leaves out what others have set on the control plane, so it is quick enough for admission.
func ControlPlanesAt(ctx context.Context, c client.Client, cluster *clusterv1.Cluster,
	versions []string) (controlPlanes []*controlplanev1.KubeadmControlPlane, _ error) {
	v, err := Evaluator{Client: c, Guard: &Guard{}}.begin(ctx, cluster)
	if err != nil {
		return nil, err
	}
	v.cluster.Spec.Topology.Workers = clusterv1.WorkersTopology{}
	for _, version := range versions {
		v.cluster.Spec.Topology.Version = version
		desired, err := v.desire(ctx, nil)
		if err != nil {
			return nil, err
		}
		kcp, err := convert.ControlPlane(ctx, desired.ControlPlane)
		if err != nil {
			return nil, err
		}
		controlPlanes = append(controlPlanes, kcp)
	}
	return controlPlanes, nil
}
