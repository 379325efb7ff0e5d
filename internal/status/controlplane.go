package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/version"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func (r *Report) setControlPlane() {
	status := &r.KCP.Status
	status.Selector = collections.ControlPlaneSelectorForCluster(r.state.Cluster.Name).String()
	status.Replicas = new(int32(len(r.Machines)))
	status.ReadyReplicas = new(r.count(clusterv1.MachineReadyCondition))
	status.AvailableReplicas = new(r.count(clusterv1.MachineAvailableCondition))
	status.UpToDateReplicas = new(r.count(clusterv1.MachineUpToDateCondition))
	status.Versions = r.versions()
	if len(status.Versions) > 0 {
		status.Version = status.Versions[0].Version //nolint:staticcheck // Still served.
	}
	if r.initialized() {
		status.Initialization.ControlPlaneInitialized = new(true)
	}
	r.setLastRemediation()
	set(r.KCP, clusterv1.PausedCondition, isFalse, clusterv1.NotPausedReason, "")

	if r.pass.Initialized == plan.InitUnknown {
		// False would tell the next pass that this control plane is a new one.
		set(r.KCP, initialized, isUnknown, string(plan.WaitingForMachines), r.waitUnless(false))
	} else {
		r.say(initialized, r.initialized(), r.waitUnless(r.initialized()))
	}
	if problem := r.observed.Certificates.Problem; problem != "" {
		set(r.KCP, certificatesAvailable, isUnknown, clusterv1.InternalErrorReason, problem)
	} else if r.observed.Unmanageable == "" {
		missing := r.observed.Certificates.Missing
		r.flag(certificatesAvailable, len(missing) == 0, clusterv1.AvailableReason, clusterv1.NotAvailableReason,
			when(len(missing) > 0, "Missing Secrets: "+strings.Join(missing, ", ")))
	}
	r.aggregate(r.quotedMachines(), clusterv1.MachinesReadyCondition, clusterv1.MachineReadyCondition)
	r.aggregate(r.Machines, clusterv1.MachinesUpToDateCondition, clusterv1.MachineUpToDateCondition)
	r.setProgress()
	r.setRemediating()
	r.setRollout()
	r.setWaiting()
	r.setOutage()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// waitUnless returns what the control plane waits for, unless that is beside the point.
func (r *Report) waitUnless(done bool) string {
	return when(!done && r.pass.Waits(), r.pass.Why().Message)
}

// say sets a condition whose reason is its own name while it holds, and that name after "Not" while it does not.
func (r *Report) say(conditionType string, holds bool, message string) {
	r.flag(conditionType, holds, conditionType, "Not"+conditionType, message)
}

func (r *Report) flag(conditionType string, holds bool, trueReason, falseReason, message string) {
	if holds {
		set(r.KCP, conditionType, isTrue, trueReason, message)
	} else {
		set(r.KCP, conditionType, isFalse, falseReason, message)
	}
}

func (r *Report) count(conditionType string) (n int32) {
	for _, machine := range r.Machines {
		if conditions.IsTrue(machine, conditionType) {
			n++
		}
	}
	return n
}

// versions counts deleting Machines too: Cluster API holds workers back for as long as an old version is listed.
func (r *Report) versions() []clusterv1.StatusVersion {
	var counts []clusterv1.StatusVersion
	for _, machine := range r.Machines {
		running := machine.Spec.Version
		if info := machine.Status.NodeInfo; info != nil {
			running = cmp.Or(info.KubeletVersion, running)
		}
		if i := slices.IndexFunc(counts, func(v clusterv1.StatusVersion) bool { return v.Version == running }); i >= 0 {
			counts[i].Replicas++
		} else if running != "" {
			counts = append(counts, clusterv1.StatusVersion{Version: running, Replicas: 1})
		}
	}
	slices.SortStableFunc(counts, func(a, b clusterv1.StatusVersion) int {
		// One that does not parse sorts first, and so holds workers back.
		x, _ := semver.ParseTolerant(a.Version)
		y, _ := semver.ParseTolerant(b.Version)
		return version.Compare(x, y)
	})
	return counts
}

func (r *Report) setLastRemediation() {
	last, shown := r.observed.Record.Remediation, &r.KCP.Status.LastRemediation
	for _, m := range r.observed.Machines {
		if m.Replaces.At.After(last.At) {
			last = m.Replaces
		}
	}
	// The Machine that carried the latest may have been replaced since.
	if last.Machine != "" && !last.At.IsZero() && !last.At.Before(shown.Time.Time) {
		shown.Machine, shown.Time, shown.RetryCount = last.Machine, metav1.NewTime(last.At), new(int32(last.Retries))
	}
}

// aggregate sums up one condition of the Machines, under the reasons that Cluster API derives from its name.
func (r *Report) aggregate(machines []*clusterv1.Machine, target, source string) {
	if len(machines) == 0 {
		set(r.KCP, target, isTrue, clusterv1.NoReplicasReason, "")
		return
	}
	reasons := conditions.ComputeReasonFunc(conditions.GetDefaultComputeMergeReasonFunc("Not"+source, source+"Unknown", source))
	strategy := conditions.CustomMergeStrategy{MergeStrategy: conditions.DefaultMergeStrategy(reasons)}
	summary, err := conditions.NewAggregateCondition(machines, source, strategy)
	if err != nil {
		set(r.KCP, target, isUnknown, clusterv1.InternalErrorReason, err.Error())
		return
	}
	set(r.KCP, target, summary.Status, summary.Reason, summary.Message)
}

func (r *Report) setProgress() {
	have, want := len(r.Machines), r.observed.Replicas
	if r.observed.Deleting {
		want = 0
	}
	scaling := sentences(fmt.Sprintf("Going from %d to %d replicas", have, want), r.waitUnless(false))
	upMessage := when(have < want, scaling)
	if have >= want && !r.observed.Deleting && r.observed.Admitted.Unbuildable != "" {
		upMessage = "No Machine can be created: " + r.observed.Admitted.Unbuildable
	}
	r.say(clusterv1.ScalingUpCondition, have < want, upMessage)
	r.say(clusterv1.ScalingDownCondition, have > want, when(have > want, scaling))

	reason := controlplanev1.KubeadmControlPlaneDeletingWaitingForMachineDeletionReason
	switch {
	case plan.Does[plan.RemoveFinalizer](r.pass.Step):
		reason = clusterv1.DeletionCompletedReason
	case r.pass.Why().Reason == plan.WaitingForWorkers:
		reason = controlplanev1.KubeadmControlPlaneDeletingWaitingForWorkersDeletionReason
	}
	deleting := r.observed.Deleting
	r.flag(clusterv1.DeletingCondition, deleting, reason, clusterv1.NotDeletingReason, when(deleting, r.pass.Why().Message))
}

func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ". ")
}

func (r *Report) setRemediating() {
	var asked, unhealthy []string
	for _, machine := range r.Machines {
		switch {
		case collections.IsUnhealthyAndOwnerRemediated(machine):
			asked = append(asked, "Machine "+machine.Name+": "+conditions.GetMessage(machine, clusterv1.MachineOwnerRemediatedCondition))
		case collections.IsUnhealthy(machine):
			unhealthy = append(unhealthy, "Machine "+machine.Name+" is unhealthy, but its MachineHealthCheck has not asked for remediation")
		}
	}
	r.say(clusterv1.RemediatingCondition, len(asked) > 0, bullets(append(asked, unhealthy...)))
}

func (r *Report) setAvailable() {
	const available = clusterv1.AvailableCondition
	if !r.observed.ExternalEtcd && !r.observed.Etcd.Known {
		set(r.KCP, available, isUnknown, clusterv1.InspectionFailedReason, fmt.Sprint("etcd cannot be read: ", r.state.Workload.EtcdProblem))
		return
	}
	lacks := slices.DeleteFunc(append([]string{
		when(r.observed.Deleting, "The control plane is being deleted"),
		when(len(r.observed.Certificates.Missing) > 0, "Certificates are missing"),
	}, r.observed.Unavailability()...), func(line string) bool { return line == "" })
	if len(lacks) == 0 && r.pass.Held != nil && !r.pass.Rolling && r.observed.WorkersWait() {
		set(r.KCP, available, isTrue, v1alpha1.WorkersHeldReason, "")
		return
	}
	r.say(available, len(lacks) == 0, bullets(lacks))
}

func (r *Report) setKubeadmConfigSynced() {
	w, reason := r.state.Workload, v1alpha1.NotSyncedReason
	var problem string
	if w.ConfigProblem != nil {
		reason = v1alpha1.UnreadableConfigReason
		problem = fmt.Sprint("No Machine can join, because of kube-system/kubeadm-config: ", w.ConfigProblem)
	} else if drift := w.KubeadmConfig.Drift; len(drift) > 0 {
		problem = fmt.Sprintf("kube-system/kubeadm-config differs from revision %s in %s. It is brought in line before the next join",
			r.observed.Admitted.Name, strings.Join(drift, ", "))
	}
	r.flag(v1alpha1.KubeadmConfigSyncedCondition, problem == "", v1alpha1.SyncedReason, reason, problem)
}
