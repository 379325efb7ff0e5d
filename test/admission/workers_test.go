package admission_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

func TestWorkerWaitsForTheOldestAPIServer(t *testing.T) {
	for _, kind := range []struct {
		of     resource
		field  string
		create func(f *fixture, kubelet string) request
	}{
		{machines, "spec.version", func(f *fixture, kubelet string) request { return f.newMachine("workers", kubelet) }},
		{pools, "spec.template.spec.version", func(f *fixture, kubelet string) request { return f.newGroup(pools, kubelet) }},
	} {
		t.Run(kind.of.kind, func(t *testing.T) {
			inBothAPIs(t, func(f *fixture) {
				ahead := kind.create(f, "v1.34.3")
				ahead.accepted()
				f.newCluster().store()
				f.newControlPlane(version("v1.34.3")).store()
				ahead.accepted()

				old := f.join("v1.33.4")
				f.join("v1.34.3")
				ahead.refused(kind.field, "still runs 1.33", "apply this again")
				kind.create(f, "v1.33.9").accepted()

				f.patch(clusters, name, paused).store()
				ahead.warned("paused", "still runs 1.33")
				ahead.store()
				f.patch(kind.of, "workers", label("team", "a")).accepted()

				f.patch(kind.of, "workers", at(kind.field, "v1.33.4")).store()
				upgrade := f.patch(kind.of, "workers", at(kind.field, "v1.34.3"))
				upgrade.refused(kind.field, "still runs 1.33", "apply this again")
				f.patch(machines, old, version("v1.34.3")).store()
				upgrade.accepted()
			})
		})
	}
}

func TestMachinesThatCoreHoldsBackAreNotRefused(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.33.4")
		f.newGroup(deployments, "v1.34.3").accepted()
		f.newMachine("owned", "v1.34.3", at("metadata.ownerReferences", []object{{
			"apiVersion": clusterv1.GroupVersion.String(), "kind": "MachineSet", "name": "workers", "uid": "1", "controller": true,
		}})).accepted()
	})
}

func TestCoreHoldsAMachineDeploymentUntilTheOldAPIServerIsGoneOnSimulatedMachines(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	defer cancel()
	cluster, err := env.CreateCluster(ctx, lab.ClusterSpec{Namespace: f.namespace, Name: name, Version: lab.OldVersion})
	f.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { f.Expect(cluster.Delete(context.WithoutCancel(t.Context()))).To(Succeed()) })
	deployment, err := cluster.AddMachineDeployment(ctx, lab.OldVersion, 1)
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(cluster.WaitSettled(ctx)).To(Succeed())
	f.Eventually(ctx, cluster.Workers).Should(HaveLen(1))

	// One watch delivers the changes of all Machines in the order in which they were made.
	changes, err := env.Client.Watch(ctx, &clusterv1.MachineList{}, client.InNamespace(f.namespace))
	f.Expect(err).NotTo(HaveOccurred())
	defer changes.Stop()
	// With no warning: the manager's own connection finds that this is no management cluster.
	f.edit(version(lab.NewVersion)).accepted()
	f.edit(version(lab.NewVersion)).store()
	f.patch(deployments, deployment.Name, inTemplate(version(lab.NewVersion))).store()

	var oldAPIServerGone bool
	for change := range changes.ResultChan() {
		machine, ok := change.Object.(*clusterv1.Machine)
		f.Expect(ok).To(BeTrue(), "the watch failed: %v", change.Object)
		_, controlPlane := machine.Labels[clusterv1.MachineControlPlaneLabel]
		switch {
		case controlPlane && machine.Spec.Version == lab.OldVersion && change.Type == watch.Deleted:
			oldAPIServerGone = true
		case !controlPlane && machine.Spec.Version == lab.NewVersion:
			f.Expect(oldAPIServerGone).To(BeTrue(), "the worker %s was made while the old API server ran", machine.Name)
			return
		}
	}
	t.Fatalf("no new worker was made (old API server gone: %t): %v", oldAPIServerGone, ctx.Err())
}
