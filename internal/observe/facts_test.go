package observe

import (
	"math"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

var noon = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)

func TestWhatAStatusSaysOfThePast(t *testing.T) {
	condition := func(conditionType string, status metav1.ConditionStatus) controlplanev1.KubeadmControlPlaneStatus {
		return controlplanev1.KubeadmControlPlaneStatus{Conditions: []metav1.Condition{{Type: conditionType, Status: status, LastTransitionTime: metav1.NewTime(noon)}}}
	}
	const initialized = controlplanev1.KubeadmControlPlaneInitializedCondition
	for name, c := range map[string]struct {
		status   controlplanev1.KubeadmControlPlaneStatus
		reported plan.InitReport
		resumed  time.Time
	}{
		"none":                       {},
		"not initialized yet":        {status: condition(initialized, metav1.ConditionFalse), reported: plan.InitPending},
		"waiting for restored parts": {status: condition(initialized, metav1.ConditionUnknown), reported: plan.InitUnknown},
		"initialized": {
			status:   controlplanev1.KubeadmControlPlaneStatus{Initialization: controlplanev1.KubeadmControlPlaneInitializationStatus{ControlPlaneInitialized: new(true)}},
			reported: plan.InitDone,
		},
		"paused":   {status: condition(clusterv1.PausedCondition, metav1.ConditionTrue)},
		"unpaused": {status: condition(clusterv1.PausedCondition, metav1.ConditionFalse), resumed: noon},
	} {
		observed := settings(&controlplanev1.KubeadmControlPlane{Status: c.status}, &clusterv1.Cluster{}, noon.Add(time.Hour))
		NewWithT(t).Expect(observed).To(And(HaveField("Past.Reported", c.reported), HaveField("Resumed", c.resumed), HaveField("Now", noon.Add(time.Hour))), name)
	}
}

func TestAHugeCountOfDaysDoesNotWrapRound(t *testing.T) {
	NewWithT(t).Expect(days(math.MaxInt32)).To(BeNumerically(">", days(365)))
}

func TestWhatAMachineShows(t *testing.T) {
	ready := []metav1.Condition{{Type: clusterv1.MachineInfrastructureReadyCondition, LastTransitionTime: metav1.NewTime(noon.Add(50 * time.Minute))}}
	hosted := clusterv1.MachineInitializationStatus{InfrastructureProvisioned: new(true)}
	for name, c := range map[string]struct {
		annotations map[string]string
		status      clusterv1.MachineStatus
		provisioned time.Time
		inPlace     bool
	}{
		"no host yet":              {status: clusterv1.MachineStatus{Conditions: ready}},
		"a slow host":              {status: clusterv1.MachineStatus{Conditions: ready, Initialization: hosted}, provisioned: noon.Add(50 * time.Minute)},
		"a host of unknown age":    {status: clusterv1.MachineStatus{Initialization: hosted}, provisioned: noon},
		"an update that has begun": {annotations: map[string]string{clusterv1.UpdateInProgressAnnotation: ""}, inPlace: true},
		"an update's pending hook": {annotations: map[string]string{runtimev1.PendingHooksAnnotation: "Other,UpdateMachine"}, inPlace: true},
		"another pending hook":     {annotations: map[string]string{runtimev1.PendingHooksAnnotation: "Other"}},
	} {
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations, CreationTimestamp: metav1.NewTime(noon)}, Status: c.status}
		NewWithT(t).Expect(planMachine(&controlplanev1.KubeadmControlPlane{}, revision.Machine{Machine: machine}, noon)).
			To(And(HaveField("Provisioned", c.provisioned), HaveField("UpdatingInPlace", c.inPlace)), name)
	}
}

func TestOnlyWhatAnEarlierLifeCanHaveLeftIsALeftover(t *testing.T) {
	named := func(name string, labels ...string) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{Name: name}
		for _, label := range labels {
			metav1.SetMetaDataLabel(&meta, label, "")
		}
		return meta
	}
	controlledBy := func(name string, uid types.UID) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: "KubeadmControlPlane", UID: uid, Controller: new(true)}}}}
	}
	worker := func(name string, bootstrap clusterv1.Bootstrap) clusterv1.Machine {
		return clusterv1.Machine{ObjectMeta: named(name), Spec: clusterv1.MachineSpec{Bootstrap: bootstrap}}
	}
	byKubeadm := clusterv1.ContractVersionedObjectReference{Kind: "KubeadmConfig"}
	joins := bootstrapv1.KubeadmConfigSpec{JoinConfiguration: bootstrapv1.JoinConfiguration{ControlPlane: &bootstrapv1.JoinControlPlane{}}}
	state := &State{
		KCP:          &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{UID: "new"}},
		History:      revision.History{{Secret: controlledBy("own-revision", "new")}, {Secret: &corev1.Secret{ObjectMeta: named("restored-revision")}}},
		Certificates: secret.Certificates{{}, {Secret: &corev1.Secret{ObjectMeta: named("supplied-ca")}}, {Secret: controlledBy("own-ca", "new")}, {Secret: controlledBy("old-ca", "old")}},
	}
	configs := []bootstrapv1.KubeadmConfig{
		{ObjectMeta: named("unused", clusterv1.MachineControlPlaneLabel)},
		{ObjectMeta: named("joined", clusterv1.MachineControlPlaneLabel), Spec: joins},
	}
	machines := []clusterv1.Machine{
		worker("waiting", clusterv1.Bootstrap{ConfigRef: byKubeadm}),
		worker("own-data", clusterv1.Bootstrap{DataSecretName: new("data")}),
		worker("booted", clusterv1.Bootstrap{ConfigRef: byKubeadm, DataSecretName: new("data")}),
	}
	NewWithT(t).Expect(leftoversAmong(state, configs, machines)).To(HaveExactElements("KubeadmConfig joined", "Machine booted", "Secret old-ca", "Secret restored-revision"))
}
