package webhooks

import (
	"context"
	"fmt"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

const (
	machinePath     = "/validate-cluster-x-k8s-io-v1beta2-machine"
	machinePoolPath = "/validate-cluster-x-k8s-io-v1beta2-machinepool"
)

// workerRule keeps a kubelet from being newer than an API server, for the workers that core does not hold back.
// It fails open: Keelson's troubles must not stop workers.
type workerRule struct {
	reader    client.Reader
	inspector *versionfacts.Inspector
}

// workerEdit is a request to give a worker a version.
type workerEdit struct {
	kind        string
	object      client.Object
	clusterName string
	path        *field.Path
	version     string
	isCreate    bool
}

func (r workerRule) judge(ctx context.Context, edit workerEdit) (admission.Warnings, error) {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	var found findings
	if err := r.check(ctx, &found, edit); err != nil {
		found.warn(edit.path, fmt.Sprintf("accepted without a check against the control plane's version: %v", err))
	}
	return found.answer(coreKind(edit.kind), edit.object.GetName())
}

func (r workerRule) check(ctx context.Context, found *findings, edit workerEdit) error {
	kubelet, ok := parseVersion(edit.version)
	if !ok {
		return nil
	}
	cluster, apiServers, err := r.apiServers(ctx, edit.object.GetNamespace(), edit.clusterName)
	if err != nil {
		return err
	}
	found.addVerdict(edit.path, versions.JudgeWorker(kubelet, apiServers))
	if edit.isCreate && isPaused(cluster) {
		found.onlyWarn(ownerIsPaused)
	}
	return nil
}

// apiServers returns no versions for a Cluster that is missing, or is another provider's.
func (r workerRule) apiServers(ctx context.Context, namespace, clusterName string) (*clusterv1.Cluster, []semver.Version, error) {
	cluster, err := getCluster(ctx, r.reader, namespace, clusterName)
	if err != nil || cluster == nil || !hasKubeadmControlPlane(cluster) {
		return nil, nil, err
	}
	apiServers, err := r.inspector.APIServers(ctx, cluster)
	return cluster, apiServers, err
}

type machineWebhook struct {
	deletable[*clusterv1.Machine]
	rule workerRule
}

// ValidateCreate judges a new standalone Machine.
func (w *machineWebhook) ValidateCreate(ctx context.Context, machine *clusterv1.Machine) (admission.Warnings, error) {
	return w.judge(ctx, machine, true)
}

// ValidateUpdate judges a standalone Machine whose version changes.
func (w *machineWebhook) ValidateUpdate(ctx context.Context, before, after *clusterv1.Machine) (admission.Warnings, error) {
	if !versionChanged(before.Spec.Version, after.Spec.Version) {
		return nil, nil
	}
	return w.judge(ctx, after, false)
}

func (w *machineWebhook) judge(ctx context.Context, machine *clusterv1.Machine, isCreate bool) (admission.Warnings, error) {
	if versionfacts.IsControlPlane(machine) || len(ownerNames(machine, "MachineSet")) > 0 || len(ownerNames(machine, "MachinePool")) > 0 {
		return nil, nil
	}
	return w.rule.judge(ctx, workerEdit{
		kind: "Machine", object: machine, clusterName: machine.Spec.ClusterName,
		path: specPath.Child("version"), version: machine.Spec.Version, isCreate: isCreate,
	})
}

type machinePoolWebhook struct {
	deletable[*clusterv1.MachinePool]
	rule workerRule
}

// ValidateCreate judges a new MachinePool.
func (w *machinePoolWebhook) ValidateCreate(ctx context.Context, pool *clusterv1.MachinePool) (admission.Warnings, error) {
	return w.judge(ctx, pool, true)
}

// ValidateUpdate judges a MachinePool whose version changes.
func (w *machinePoolWebhook) ValidateUpdate(ctx context.Context, before, after *clusterv1.MachinePool) (admission.Warnings, error) {
	if !versionChanged(before.Spec.Template.Spec.Version, after.Spec.Template.Spec.Version) {
		return nil, nil
	}
	return w.judge(ctx, after, false)
}

func (w *machinePoolWebhook) judge(ctx context.Context, pool *clusterv1.MachinePool, isCreate bool) (admission.Warnings, error) {
	return w.rule.judge(ctx, workerEdit{
		kind: "MachinePool", object: pool, clusterName: pool.Spec.ClusterName,
		path: templateSpecPath.Child("version"), version: pool.Spec.Template.Spec.Version, isCreate: isCreate,
	})
}
