package lab

import (
	"context"
	"errors"
	"strings"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
)

// Forget makes the management cluster as if it had never had the cluster, which must have its namespace to itself. No
// controller sees a deletion through, and the load balancer stays, as a DNS name would.
func (c *Cluster) Forget(ctx context.Context) error {
	const kinds = "machines,kubeadmcontrolplanes,kubeadmconfigs,labmachines,labmachinetemplates,labclusters,clusters,etcdsnapshots,etcdrestores,secrets"
	kubectl := func(args ...string) (string, error) {
		return c.home.Kubectl(ctx, append(args, "--namespace="+c.Namespace)...)
	}
	if err := errors.Join(c.SetPaused(ctx, true), c.PowerOff()); err != nil {
		return err
	}
	patchAll := func(metadata string) error {
		names, err := kubectl("get", kinds, "--output=name")
		for name := range strings.FieldsSeq(names) {
			// The garbage collector may have been quicker.
			_, _ = kubectl("patch", name, "--type=merge", `--patch={"metadata": `+metadata+"}")
		}
		return err
	}
	err := patchAll(`{"annotations": {"` + clusterctlv1.DeleteForMoveAnnotation + `": "", "cluster.x-k8s.io/paused": ""}}`)
	if err == nil {
		_, err = kubectl("delete", kinds, "--all", "--ignore-not-found", "--wait=false")
	}
	// No controller can put a finalizer back on an object that is being deleted.
	return errors.Join(err, patchAll(`{"finalizers": null}`))
}
