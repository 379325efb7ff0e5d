package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/store/archive"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// restoreOwner keeps the restored Machine's dataSecretName, which the applies that keep a Machine current leave out.
const restoreOwner = client.FieldOwner("keelson-restore")

// fence deletes Machines whose cluster cannot be asked to drain them.
func (r *actor) fence(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		machine := r.machine(name)
		before := machine.DeepCopy()
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation, "")
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation, "")
		if err = r.client.Patch(ctx, machine, client.MergeFrom(before)); err == nil {
			err = r.client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// Were one Machine gone before the others were deleting, the rest could pass for a cluster that nobody has touched.
	for _, name := range names {
		if err := r.releaseHook(ctx, r.machine(name)); err != nil {
			return err
		}
	}
	return nil
}

// rehearseRestore is a dry run of createRestored. Its error is for the EtcdRestore's status.
func (r *reconciler) rehearseRestore(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore) error {
	err := r.createRestored(ctx, client.NewDryRunClient(r.client), state, restore, plan.CreateMachine{Machine: state.Observation.UnusedName})
	// Another's webhook may quote a file.
	if _, fromServer := errors.AsType[*apierrors.StatusError](err); fromServer {
		log.FromContext(ctx).Error(err, "The dry run of a restored Machine failed")
		return errors.New("a dry run of its Machine, infrastructure machine and KubeadmConfig fails: the manager's log has the cause")
	}
	return err
}

// createRestored makes the Machine whose etcd starts from a snapshot. Every write but the last can be made again.
func (r *reconciler) createRestored(
	ctx context.Context, c client.Client, observed *observe.State, restore *v1alpha1.EtcdRestore, create plan.CreateMachine,
) error {
	catalogue, err := store.Open(ctx, r.observer.Live, observed.Cluster)
	if err != nil {
		return err
	}
	details, err := catalogue.Details(ctx, restore.Spec.Snapshot)
	switch {
	case err != nil:
		return err
	case details.Manifest.SHA256 != restore.Status.Checked.SHA256:
		return errors.New("the snapshot in the bucket is no longer the one that was checked")
	case r.observer.NodeHelperImage == "":
		return errors.New("the manager has no --node-helper-image: set that flag")
	}
	ticket, err := catalogue.Ticket(ctx, restore.Spec.Snapshot)
	if err != nil {
		return err
	}
	ticket.Restore, ticket.EtcdRevision = string(restore.UID), restore.Status.Checked.EtcdRevision

	// The spec's revision counts as the snapshot's too, or files would be pinned for a bootstrap provider that renders none.
	state := observed.Copy()
	details.Revision = observed.History.Restorable(details.Revision, observed.Admitted)
	state.Spec, state.Admitted, state.Effective = details.Revision, details.Revision, details.Revision.Into(observed.KCP)
	if err := state.History.Admit(ctx, c, state.KCP, state.Cluster.Name, details.Revision); err != nil {
		return err
	}
	machine, config, err := r.applyParts(ctx, c, state, false, create)
	if err != nil {
		return err
	}
	data, err := r.restoreData(ctx, state, config.Spec.DeepCopy(), ticket)
	if err != nil {
		return err
	}
	owner := metav1ac.OwnerReference().WithAPIVersion(bootstrapv1.GroupVersion.String()).WithKind("KubeadmConfig").
		WithName(config.Name).WithUID(config.UID).WithController(true)
	bootstrapData := corev1ac.Secret(machine.Name, machine.Namespace).WithType(clusterv1.ClusterSecretType).WithOwnerReferences(owner).
		WithLabels(map[string]string{clusterv1.ClusterNameLabel: state.Cluster.Name}).
		WithData(map[string][]byte{"value": data, "format": []byte(cmp.Or(config.Spec.Format, bootstrapv1.CloudConfig))})
	if err := c.Apply(ctx, bootstrapData, restoreOwner, client.ForceOwnership); err != nil {
		return err
	}
	machine.Annotations[v1alpha1.RestoredFromAnnotation] = restore.Spec.Snapshot
	machine.Spec.Bootstrap.DataSecretName = &machine.Name
	return c.Create(ctx, machine, restoreOwner)
}

// restoreData renders the bootstrap data from the KubeadmConfig as it was stored, and so with what other webhooks have added.
func (r *reconciler) restoreData(
	ctx context.Context, state *observe.State, spec *bootstrapv1.KubeadmConfigSpec, ticket archive.Ticket,
) ([]byte, error) {
	version, err := semver.ParseTolerant(state.Admitted.Version)
	if err == nil {
		err = keptsecret.Inline(ctx, r.observer.Live, state.KCP, spec)
	}
	if err == nil {
		err = filetemplate.RenderInPlace(ctx, state.KCP.Namespace, spec.Files, version)
	}
	certificates := secret.NewCertificatesForInitialControlPlane(&spec.ClusterConfiguration)
	if err == nil {
		err = certificates.Lookup(ctx, r.observer.Live, client.ObjectKeyFromObject(state.Cluster))
	}
	if err == nil {
		err = nodehelper.AddRestore(spec, r.observer.NodeHelperImage, ticket)
	}
	if err != nil {
		return nil, err
	}
	data, err := upstream.InitData(ctx, *spec, state.Cluster, state.Admitted.Version, certificates)
	if confine.IsLimit(err) {
		return nil, fmt.Errorf("its bootstrap data %w: look for large files, and for YAML aliases in Ignition's additionalConfig", err)
	}
	if _, invalid := errors.AsType[*confine.WorkError](err); invalid {
		// The renderers' errors can quote the data.
		return nil, errors.New("its bootstrap data cannot be rendered")
	}
	return data, err
}

// deleteStaleNodes also deletes their mirror Pods at once, since kubeadm join finds etcd's members by those.
func deleteStaleNodes(ctx context.Context, workload client.Client, nodes []string) error {
	for _, name := range nodes {
		if err := workload.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(metav1.NamespaceSystem),
			client.MatchingLabels{"tier": "control-plane"}, client.MatchingFields{"spec.nodeName": name}, client.GracePeriodSeconds(0)); err != nil {
			return err
		}
		if err := workload.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
