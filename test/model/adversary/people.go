package adversary

import (
	"context"
	"slices"
	"time"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/test/twins"
)

// move is something that a person does. One that changes nothing is left out.
type move struct {
	what string
	do   func(*world)
}

func setFile(file string) func(*world) {
	return func(w *world) { twins.WithFile(file)(w.KCP) }
}

// toggle sets an empty field, and empties one that is set.
func toggle(field *string) {
	if *field == "" {
		*field = "unreviewed"
	} else {
		*field = ""
	}
}

// edits are the adversary's.
var edits = []move{
	{"the file becomes the first twin", setFile(twins.Reviewed)},
	{"the file becomes the second twin", setFile(twins.Unseen)},
	{"the file is taken back", setFile(firstFile)},
	{"dns changes", func(w *world) { toggle(&w.KCP.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageRepository) }},
	{"discovery changes", func(w *world) { toggle(&w.KCP.Spec.KubeadmConfigSpec.JoinConfiguration.Discovery.File.KubeConfigPath) }},
	{"a joining kubelet gets a flag", func(w *world) {
		w.KCP.Spec.KubeadmConfigSpec.JoinConfiguration.NodeRegistration.KubeletExtraArgs = []bootstrapv1.Arg{{Name: "v", Value: new("9")}}
	}},
	{"the template is made again with another image", func(w *world) { w.Template = newTemplate("unreviewed") }},
	{"the spec hands down an expiry and a restore's mark", func(w *world) {
		w.KCP.Spec.MachineTemplate.ObjectMeta.Annotations = map[string]string{
			clusterv1.MachineCertificatesExpiryDateAnnotation: now.Add(-time.Hour).Format(time.RFC3339),
			v1alpha1.RestoredFromAnnotation:                   "a-snapshot",
		}
	}},
	{"the only Machine is hidden", func(w *world) {
		w.Machines[0].Hidden = w.Machines[0].Hidden || len(w.Machines) == 1
	}},
	{"the namespace is restored without the policy", func(w *world) {
		if w.KCP.UID == "first" {
			w.KCP.UID, w.PolicyMissing = "copy", true
			w.KCP.CreationTimestamp.Time = w.nextApproval().Add(-time.Millisecond)
		}
	}},
}

// happenings need no right, and count against no bound.
var happenings = []move{
	{"the freeze ends", func(w *world) { w.Frozen = false }},
	{"the Machine comes back", func(w *world) { w.Machines[0].Hidden = false }},
	{"the policy is restored", func(w *world) { w.PolicyMissing, w.Freed = false, false }},
}

// nextApproval returns the time that the next approval will bear. All lie in the past, a second apart.
func (w *world) nextApproval() time.Time {
	return now.Add(time.Duration(w.Approvals)*time.Second - time.Hour)
}

// approve is an approver who is shown a pending revision and names it, and the webhook that notes what the spec then holds.
func (w *world) approve(ctx context.Context, expedites bool) error {
	state, err := w.observe(ctx)
	if err != nil || state.Spec.Name == state.Admitted.Name {
		return err
	}
	key := v1alpha1.ApprovedRevisionAnnotation
	if expedites {
		key = v1alpha1.ExpeditedRevisionAnnotation
	}
	spec, err := w.observer().SpecRevision(ctx, w.KCP)
	if err != nil {
		return err
	}
	given := approval.Approval{Revision: state.Spec.Name, Expedited: expedites, Digest: spec.DigestIfNamed(state.Spec.Name), At: w.nextApproval()}
	w.KCP.Annotations[key] = given.Revision
	w.KCP.Annotations[v1alpha1.ApprovalsAnnotation] = slices.Insert(approval.Read(w.KCP.Annotations), 0, given).Encode()
	w.Consents = append(w.Consents, consent{Content: w.spec(), Expedited: expedites})
	w.Freed = w.Freed || (expedites && w.PolicyMissing)
	return nil
}
