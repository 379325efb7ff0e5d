package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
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
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/store/mailbox"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// restoreOwner keeps the staged Machine's dataSecretName, which the applies that keep a Machine current leave out.
const restoreOwner = client.FieldOwner("keelson-restore")

// stagedOnly are the annotations that a Machine has for as long as it is staged. It has no Node, so a health check would condemn it.
var stagedOnly = []string{v1alpha1.StagedForAnnotation, clusterv1.MachineSkipRemediationAnnotation}

// dryRunStaged is a dry run of createStaged. Its error is for the EtcdRestore's status.
func (r *reconciler) dryRunStaged(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore) error {
	err := r.createStaged(ctx, client.NewDryRunClient(r.client), state, restore, plan.CreateMachine{Machine: state.Observation.UnusedName})
	// Another's webhook may quote a file.
	if _, fromServer := errors.AsType[*apierrors.StatusError](err); fromServer {
		log.FromContext(ctx).Error(err, "The dry run of a staged Machine failed")
		return errors.New("a dry run of its Machine, infrastructure machine and KubeadmConfig fails: the manager's log has the cause")
	}
	return err
}

// createStaged makes the Machine that builds a request's data, and admits no revision. Every write but the last can be made again.
func (r *reconciler) createStaged(
	ctx context.Context, c client.Client, observed *observe.State, restore *v1alpha1.EtcdRestore, create plan.CreateMachine,
) error {
	if r.observer.NodeHelperImage == "" {
		return errors.New("the manager has no --node-helper-image: set that flag")
	}
	// Whoever has a Machine of that name also has the KubeadmConfig and the Secret that would be written over.
	key := client.ObjectKey{Namespace: observed.KCP.Namespace, Name: create.Machine}
	if err := r.observer.Live.Get(ctx, key, &clusterv1.Machine{}); !apierrors.IsNotFound(err) {
		return cmp.Or(err, fmt.Errorf("there is a Machine %s already", create.Machine))
	}
	stored, wanted, err := r.sourceOf(ctx, observed, restore)
	if err != nil {
		return err
	}
	// The spec's revision counts as that one too, or files would be pinned for a bootstrap provider that renders none.
	state := observed.Copy()
	state.Spec, state.Admitted, state.Effective = wanted, wanted, wanted.Into(observed.KCP)
	if !restore.Spec.Rehearse {
		if err := state.History.Keep(ctx, c, state.KCP, state.Cluster.Name, wanted); err != nil {
			return err
		}
	}
	machine, config, err := r.applyParts(ctx, c, state, false, create)
	if err != nil {
		return err
	}
	ticket, err := r.letters.ticket(ctx, observed, restore, config, stored)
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
	machine.Annotations[v1alpha1.RestoredFromAnnotation] = cmp.Or(restore.Spec.Snapshot, "latest")
	for _, key := range stagedOnly {
		machine.Annotations[key] = string(restore.UID)
	}
	// It has no member to take out of etcd, so nothing need keep its host.
	delete(machine.Annotations, controlplanev1.PreTerminateHookCleanupAnnotation)
	machine.Spec.Bootstrap.DataSecretName = &machine.Name
	return c.Create(ctx, machine, restoreOwner)
}

// sourceOf returns the manifest of the snapshot that was checked for a request, if there is one, and the revision to build from.
func (r *reconciler) sourceOf(ctx context.Context, state *observe.State, restore *v1alpha1.EtcdRestore) (
	stored store.Manifest, wanted revision.Revision, _ error) {
	checked := restore.Status.Checked
	if name := observe.Request(restore).Stored; name != "" {
		catalogue, err := store.Open(ctx, r.observer.Live, state.Cluster)
		if err != nil {
			return stored, wanted, err
		}
		details, err := catalogue.Details(ctx, name)
		if err != nil || details.Manifest.SHA256 != checked.SHA256 {
			return stored, wanted, cmp.Or(err, errors.New("the snapshot in the bucket is no longer the one that was checked"))
		}
		stored, wanted = details.Manifest, state.History.Restorable(details.Revision, state.Admitted)
	}
	// A member's data needs the revision that the cluster ran.
	if ran, found := state.History.Find(checked.Revision); restore.Spec.Latest && found && ran.Damage == nil {
		wanted = ran.Revision
	}
	if wanted.Name != checked.Revision {
		return stored, wanted, fmt.Errorf("the Secret of revision %s is gone or damaged: restore a snapshot by its name", checked.Revision)
	}
	var err error
	if name := restore.Spec.MachineTemplate; name != "" {
		wanted, err = r.observer.OnTemplate(ctx, state, wanted, name)
	}
	if err != nil || wanted.Template == nil {
		return stored, wanted, cmp.Or(err, errors.New("its infrastructure template is gone: name another in spec.machineTemplate"))
	}
	// On another management cluster, or with another template, its name may stand for other content.
	if wanted.MachineDigest != "" {
		wanted = state.History.Name(wanted, state.Machines, revision.Admission{})
	}
	return stored, wanted, nil
}

// restoreData renders the bootstrap data from the KubeadmConfig as it was stored, and so with what other webhooks have added.
func (r *reconciler) restoreData(
	ctx context.Context, state *observe.State, spec *bootstrapv1.KubeadmConfigSpec, ticket mailbox.Ticket,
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
	cutOff := state.Cluster.DeepCopy()
	cutOff.Spec.ControlPlaneEndpoint = clusterv1.APIEndpoint{}
	if err == nil {
		err = nodehelper.AddRestore(spec, r.observer.NodeHelperImage, state.Cluster.Spec.ControlPlaneEndpoint.String(), ticket)
	}
	if err != nil {
		return nil, err
	}
	data, err := upstream.InitData(ctx, *spec, cutOff, state.Admitted.Version, certificates)
	if confine.IsLimit(err) {
		return nil, fmt.Errorf("its bootstrap data %w: look for large files, and for YAML aliases in Ignition's additionalConfig", err)
	}
	if _, invalid := errors.AsType[*confine.WorkError](err); invalid {
		// The renderers' errors can quote the data.
		return nil, errors.New("its bootstrap data cannot be rendered")
	}
	return data, err
}
