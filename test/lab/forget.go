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
	names, err := kubectl("get", kinds, "--output=name")
	patch := `{"metadata": {"finalizers": null, "annotations": {"` + clusterctlv1.DeleteForMoveAnnotation + `": "", "cluster.x-k8s.io/paused": ""}}}`
	if err == nil {
		_, err = kubectl(append([]string{"patch", "--type=merge", "--patch=" + patch}, strings.Fields(names)...)...)
	}
	if err == nil {
		_, err = kubectl("delete", kinds, "--all", "--ignore-not-found", "--timeout=1m")
	}
	return err
}
