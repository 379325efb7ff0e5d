package extension

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	hooksv1 "sigs.k8s.io/cluster-api/api/runtime/hooks/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
)

// CanUpdate reports whether an extension's patches cover the whole difference between a Machine and what it is to be.
func (c *Client) CanUpdate(ctx context.Context, h *Handler, current, desired upstream.MachineObjects) (bool, error) {
	// A dry run fills in defaults and others' fields, which would otherwise look like a difference.
	dryRun := client.NewDryRunClient(c.Live)
	infra, err := apply.Object(ctx, dryRun, desired.Infra)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		return false, nil // The provider keeps those fields as they are.
	} else if err != nil {
		return false, err
	}
	desired.Infra, desired.Machine = infra, desired.Machine.DeepCopy()
	version := desired.Machine.Spec.Version
	desired.Machine.Spec = *current.Machine.Spec.DeepCopy()
	desired.Machine.Spec.Version = version
	desired.Config, current.Config = upstream.ComparableConfigs(desired.Config, current.Config)

	request := &hooksv1.CanUpdateMachineRequest{Current: toSend(current), Desired: toSend(desired)}
	response, err := c.call(ctx, h, request)
	if err != nil {
		return false, err
	}
	have, want := request.Current, request.Desired
	machine, _ := json.Marshal(have.Machine) // API types always marshal.
	var patched struct {
		machine clusterv1.Machine
		config  bootstrapv1.KubeadmConfig
		infra   unstructured.Unstructured
	}
	err = errors.Join(
		patch(machine, response.MachinePatch, &patched.machine),
		patch(have.BootstrapConfig.Raw, response.BootstrapConfigPatch, &patched.config),
		patch(have.InfrastructureMachine.Raw, response.InfrastructureMachinePatch, &patched.infra))
	if err != nil {
		// The error can quote the object.
		return false, fmt.Errorf("a patch from %s does not apply", h.Name)
	}
	return patched.machine.Spec.Version == want.Machine.Spec.Version &&
		equality.Semantic.DeepEqual(patched.config.Spec, desired.Config.Spec) &&
		equality.Semantic.DeepEqual(patched.infra.Object["spec"], desired.Infra.Object["spec"]), nil
}

// toSend leaves an extension the names, the labels, the annotations and the specs.
func toSend(objects upstream.MachineObjects) (sent hooksv1.CanUpdateMachineRequestObjects) {
	config, infra := &bootstrapv1.KubeadmConfig{Spec: objects.Config.Spec}, &unstructured.Unstructured{}
	infra.Object = map[string]any{"spec": objects.Infra.Object["spec"]}
	sent.Machine.Spec = objects.Machine.Spec
	sent.Machine.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Machine"))
	config.SetGroupVersionKind(bootstrapv1.GroupVersion.WithKind("KubeadmConfig"))
	infra.SetGroupVersionKind(objects.Infra.GroupVersionKind())
	for to, from := range map[client.Object]client.Object{&sent.Machine: objects.Machine, config: objects.Config, infra: objects.Infra} {
		to.SetNamespace(from.GetNamespace())
		to.SetName(from.GetName())
		to.SetLabels(from.GetLabels())
		to.SetAnnotations(from.GetAnnotations())
	}
	sent.BootstrapConfig, sent.InfrastructureMachine = raw(config), raw(infra)
	return sent
}

func raw(object client.Object) runtime.RawExtension {
	text, _ := json.Marshal(object) // API types always marshal.
	return runtime.RawExtension{Raw: text}
}

func patch(object []byte, with hooksv1.Patch, into any) (err error) {
	switch {
	case len(with.Patch) == 0:
	case with.PatchType == hooksv1.JSONMergePatchType:
		object, err = jsonpatch.MergePatch(object, with.Patch)
	default:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(with.Patch); err == nil {
			object, err = operations.Apply(object)
		}
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(object, into)
}
