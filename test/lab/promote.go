package lab

import (
	"context"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/keelson/keelson/test/lab/certmanager"
	"github.com/keelson/keelson/test/lab/manifests"
)

// Promote readies a cluster of real nodes for clusterctl init. Until stop is called, the lab serves its
// Certificates in place of cert-manager, and boots nodes for its Machines. The cluster needs ClusterSpec.KubeProxy.
func (c *Cluster) Promote(ctx context.Context) (m *Management, stop func() error, err error) {
	if c.lab.real == nil {
		return nil, nil, errNeedsRealNodes
	}
	kubeconfig, err := c.WorkloadKubeconfig(ctx)
	if err != nil {
		return nil, nil, err
	}
	if m, err = c.lab.connect(kubeconfig); err != nil {
		return nil, nil, err
	}
	source, err := c.lab.tools.Module(ctx, certmanager.Module)
	if err != nil {
		return nil, nil, err
	}
	crds, err := manifests.Read[apiextensionsv1.CustomResourceDefinition](filepath.Join(source.Dir, certmanager.CRDs), "CustomResourceDefinition")
	if err != nil {
		return nil, nil, err
	}
	if err := manifests.InstallCRDs(ctx, m.Client, crds...); err != nil {
		return nil, nil, err
	}
	stop, err = c.lab.real.serve(ctx, m, certmanager.Setup)
	return m, stop, err
}
