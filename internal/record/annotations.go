package record

import (
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// Home says where an annotation goes, and who sets it.
type Home struct{ On, SetBy string }

// The homes whose annotations admission keeps from everyone but Keelson's controller.
var (
	OnControlPlane = Home{"KCP", "Keelson"}
	OnMachine      = Home{"Machine", "Keelson"}
)

// annotation is one row of the table. Part is nil unless the annotation holds a part of the planner's record.
type annotation struct {
	key     string
	home    Home
	part    *part
	meaning string
}

// annotations is the one table of what Keelson reads and writes. Read, Write, admission's guards and the manual all follow it.
// New state goes into the versioned record annotation, and needs no row.
var annotations = []annotation{
	{v1alpha1.HoldAnnotation, Home{"KCP, Cluster", "owner"}, nil, "start no replacement. The value is the reason"},
	{v1alpha1.ApprovedRevisionAnnotation, Home{"KCP", "owner"}, nil, "satisfies `start` for the revision with this name or digest"},
	{v1alpha1.ExpeditedRevisionAnnotation, Home{"KCP", "owner"}, nil, "approves this revision, past freezes, windows and promotion too"},
	{v1alpha1.ApprovalReasonAnnotation, Home{"KCP", "owner"}, nil, "why, if the same edit sets one of those two"},
	{v1alpha1.AllowVersionAnnotation, Home{"KCP, Cluster", "owner"}, nil, "one minor to [accept](versions.md) in spite of its refusal"},
	{v1alpha1.AllowFeatureGatesAnnotation, Home{"KCP, Cluster", "owner"}, nil, "kubeadm feature gates to [accept](versions.md) unchecked"},
	{v1alpha1.AllowFlagsAnnotation, Home{"KCP, Cluster", "owner"}, nil, "flags, fields and files to [accept](versions.md) unchecked"},
	{v1alpha1.AllowDeletionAnnotation, Home{"Cluster", "owner"}, nil,
		"lets the Cluster with this name, or its control plane alone, be [deleted](security.md#deletion)"},
	{v1alpha1.StartEmptyAnnotation, Home{"Cluster", "owner"}, nil,
		"lets it start as a new cluster, though the bucket has the [earlier one](snapshot-format.md) with this ID"},

	{v1alpha1.AdmittedRevisionAnnotation, OnControlPlane, asText(func(r *plan.Record) *string { return &r.Admitted }),
		"the revision in force. Setting it by hand admits nothing, and a missing one is recovered from the Machines"},
	{v1alpha1.PendingRevisionAnnotation, OnControlPlane, asText(func(r *plan.Record) *string { return &r.Pending }),
		"the revision that waits"},
	{v1alpha1.ReplacementAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Replacement { return &r.Replacement }),
		"the slot, and when the replacement under way began"},
	{v1alpha1.WaitingSinceAnnotation, OnControlPlane, waitingSince, "its place in the queue for a slot"},
	{v1alpha1.SlotClaimAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *bool { return &r.Claim }),
		"that it is about to take a slot"},
	{v1alpha1.NextMachineAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.NextMachine { return &r.NextMachine }),
		"the Machine that is being created"},
	{v1alpha1.StoppingAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Stop { return &r.Stop }),
		"the Machine whose API server is being [stopped](removal.md)"},
	{v1alpha1.EtcdVersionAnnotation, OnControlPlane, asText(func(r *plan.Record) *string { return &r.EtcdVersion }),
		"what its oldest etcd member [reports](versions.md#upgrading-etcd)"},
	{v1alpha1.RestoreAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Restore { return &r.Restore }),
		"the [restore](etcd.md) that is under way"},
	{v1alpha1.DefragmentingAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Defragmentation { return &r.Defragmentation }),
		"the etcd member that was defragmented last"},
	{v1alpha1.ArrivedAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Since { return &r.Arrived }),
		"when the pending revision came, for promotion"},
	{v1alpha1.SettledAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Since { return &r.Settled }),
		"since when it has been current and available, for promotion"},
	{v1alpha1.OriginAnnotation, OnControlPlane, asJSON(func(r *plan.Record) *plan.Origin { return &r.Origin }),
		"its own UID, and whether its cluster was initialized"},
	{v1alpha1.RecordAnnotation, OnControlPlane, versioned,
		"the admitted digest, what has become of each approval, its policies, the versions that it settled on, " +
			"where its etcd answers, an update in place that failed, and its last five restores"},
	{controlplanev1.RemediationInProgressAnnotation, Home{"KCP", "Keelson, or upstream"},
		asJSON(func(r *plan.Record) *plan.Remediation { return &r.Remediation }), "the remediation under way, with its count of retries"},
	{v1alpha1.ApprovalsAnnotation, Home{"KCP, Cluster", "Keelson"}, nil, "the last ten approvals. Any other edit of it is undone"},

	{v1alpha1.RevisionAnnotation, OnMachine, nil, "the revision that it was built from"},
	{v1alpha1.RevisionDigestAnnotation, OnMachine, nil, "the whole hash of which that name is the beginning"},
	{v1alpha1.CreatedAnnotation, OnMachine, nil, "its first creation time, which `clusterctl move` would reset"},
	{v1alpha1.WasHealthyAnnotation, OnMachine, nil, "that a remediated Machine's replacement has worked, and so may start a new count"},
	{v1alpha1.UpdateAnnotation, OnMachine, nil, "its last update [in place](in-place.md), and how that ended"},
	{v1alpha1.RestoredFromAnnotation, OnMachine, nil, "the request, on the Machine that a restore begins with"},
	{v1alpha1.StagedForAnnotation, OnMachine, nil, "that request's UID, for as long as the Machine is no part of the control plane"},
	{v1alpha1.LentSkipAnnotation, Home{"MachineSet", "Keelson"}, nil,
		"the preflight checks that it [skips while a version is held](repair.md#workers)"},
	{v1alpha1.ReleasedTemplateAnnotation, Home{"MachineDeployment", "Keelson"}, nil, "the template that it [may roll to](workers.md)"},
	{v1alpha1.PausedAnnotation, Home{"MachineDeployment", "Keelson"}, nil, "that its `spec.paused` is Keelson's, and not its owner's"},
	{v1alpha1.DeferredVersionAnnotation, Home{"MachinePool", "Keelson"}, nil,
		"the version that Flux asks for, and that [waits](gitops.md#one-commit-for-the-control-plane-and-its-workers)"},
	{v1alpha1.TakenForAnnotation, Home{"EtcdSnapshot", "Keelson"}, nil, "what Keelson took it for, such as the schedule"},
}

// Keys returns the annotations that have a home.
func Keys(home Home) (keys []string) {
	for _, row := range annotations {
		if row.home == home {
			keys = append(keys, row.key)
		}
	}
	return keys
}

// Annotation is a row of the table, for people.
type Annotation struct {
	Key string
	Home
	Meaning string
}

// Annotations returns the table.
func Annotations() (all []Annotation) {
	for _, row := range annotations {
		all = append(all, Annotation{row.key, row.home, row.meaning})
	}
	return all
}
