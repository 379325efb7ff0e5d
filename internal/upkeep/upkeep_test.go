package upkeep

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

func named(name string) metav1.ObjectMeta {
	labels := map[string]string{clusterv1.ClusterNameLabel: "prod"}
	return metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID("uid-" + name), Labels: labels}
}

type fixture struct {
	*WithT
	Keeper
	t     *testing.T
	state *observe.State
}

func stored(t *testing.T, objects ...client.Object) fixture {
	kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: named("plane")}
	kcp.Spec.Version = "v1.36.3"
	c := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(append(objects, kcp)...).Build()
	state := &observe.State{KCP: kcp, Effective: kcp, Cluster: &clusterv1.Cluster{ObjectMeta: named("prod")}}
	return fixture{NewWithT(t), Keeper{Client: c, Live: c}, t, state}
}

func reread[T client.Object](f fixture, object T) T {
	fresh := object.DeepCopyObject().(T)
	f.Expect(f.Live.Get(f.t.Context(), client.ObjectKeyFromObject(object), fresh)).To(Succeed())
	return fresh
}

func orphan(name, version string) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: named(name)}
	machine.Spec.Version, machine.Spec.Bootstrap.ConfigRef.Kind, machine.Spec.Bootstrap.ConfigRef.Name = version, "KubeadmConfig", name
	return machine
}

func TestAnAdoptedMachinesCAsOutliveIt(t *testing.T) {
	machine, config := orphan("first", "v1.36.3"), &bootstrapv1.KubeadmConfig{ObjectMeta: named("first")}
	config.Status.DataSecretName = "data"
	ca, data := &corev1.Secret{ObjectMeta: named("prod-ca")}, &corev1.Secret{ObjectMeta: named("data")}
	ca.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "KubeadmConfig", Name: "first", UID: config.UID}}
	data.OwnerReferences = ca.OwnerReferences
	f := stored(t, machine, config, ca, data)
	f.state.Orphans = []*clusterv1.Machine{machine}

	f.Expect(f.adopt(t.Context(), f.state)).To(Succeed())
	f.Expect(reread(f, machine).OwnerReferences).To(ConsistOf(controllerRef(f.state.KCP)))
	f.Expect(reread(f, ca).OwnerReferences).To(ConsistOf(controllerRef(f.state.KCP)))
	f.Expect(reread(f, data).OwnerReferences).To(ConsistOf(HaveField("UID", config.UID)))
	f.Expect(machine.OwnerReferences).To(BeEmpty(), "what was observed stays as it is")
}

func TestOneUnfitOrphanKeepsAllFromBeingAdopted(t *testing.T) {
	fit, unfit := orphan("fit", "v1.36.3"), orphan("unfit", "v1.30.0")
	f := stored(t, fit, unfit, &bootstrapv1.KubeadmConfig{ObjectMeta: named("fit")})
	f.state.Orphans = []*clusterv1.Machine{fit, unfit}
	f.Expect(f.adopt(t.Context(), f.state)).To(Succeed())
	f.Expect(reread(f, fit).OwnerReferences).To(BeEmpty())
}

func TestOnlyASecretThatClusterAPIMadeIsTakenOver(t *testing.T) {
	made, own := &corev1.Secret{ObjectMeta: named("made"), Type: clusterv1.ClusterSecretType}, &corev1.Secret{ObjectMeta: named("own")}
	made.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "KubeadmConfig", Name: "old", UID: "old", Controller: new(true)}}
	f := stored(t, made, own)
	f.Expect(f.control(t.Context(), f.state, made)).To(HaveField("OwnerReferences", ConsistOf(controllerRef(f.state.KCP))))
	f.Expect(f.control(t.Context(), f.state, own)).To(HaveField("OwnerReferences", BeEmpty()))
}

func TestOnlyMissingAuthoritiesAreMade(t *testing.T) {
	f := stored(t)
	f.state.Certificates = secret.NewCertificatesForInitialControlPlane(&bootstrapv1.ClusterConfiguration{})
	f.state.Certificates.GetByPurpose(secret.ClusterCA).Secret = &corev1.Secret{}
	f.state.Certificates.GetByPurpose(secret.EtcdCA).External = true
	f.Expect(f.CreateCertificates(t.Context(), f.state)).To(Succeed())
	var secrets corev1.SecretList
	f.Expect(f.Live.List(t.Context(), &secrets)).To(Succeed())
	f.Expect(secrets.Items).To(ConsistOf(HaveField("Name", "prod-sa"), HaveField("Name", "prod-proxy")))
}

func TestADeletingMachineGetsItsTimeoutAndNoHook(t *testing.T) {
	machine := orphan("leaving", "v1.36.3")
	machine.Finalizers, machine.DeletionTimestamp = []string{"test/stay"}, new(metav1.Now())
	f := stored(t, machine)
	f.state.KCP.Spec.MachineTemplate.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(5))
	f.state.Machines, f.state.Observation.Machines = []revision.Machine{{Machine: machine}}, make([]plan.Machine, 1)

	var result Result
	f.propagateToAll(t.Context(), f.state, &Memory{}, &result)
	f.Expect(result.Err).NotTo(HaveOccurred())
	f.Expect(result.Written).To(ConsistOf(HaveField("ResourceVersion", reread(f, machine).ResourceVersion)))
	f.Expect(reread(f, machine)).To(And(
		HaveField("Spec.Deletion.NodeDrainTimeoutSeconds", HaveValue(BeEquivalentTo(5))), HaveField("Annotations", BeEmpty())))
	f.Expect(machine.Spec.Deletion.NodeDrainTimeoutSeconds).To(BeNil(), "what was observed stays as it is")
}

func TestOnlyAReplacementThatWorksIsMarkedHealthy(t *testing.T) {
	works, fails := orphan("works", "v1.36.3"), orphan("fails", "v1.36.3")
	f := stored(t, works, fails)
	replacement := plan.Machine{Replaces: plan.Remediation{Machine: "old", At: time.Now()}}
	f.state.Machines = []revision.Machine{{Machine: works}, {Machine: fails}}
	f.state.Observation.Machines = []plan.Machine{replacement, replacement}
	f.noteHealthy(t.Context(), f.state, plan.Decision{Machines: []plan.Verdict{{Serving: true, Ready: true}, {Serving: true}}})
	f.Expect(reread(f, works).Annotations).To(HaveKey(v1alpha1.WasHealthyAnnotation))
	f.Expect(reread(f, fails).Annotations).To(BeEmpty())
}

func TestALostRaceIsNoFailure(t *testing.T) {
	var result Result
	refused := errors.New("refused")
	result.add(nil, apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed")), refused)
	NewWithT(t).Expect(result).To(And(HaveField("LostRace", true), HaveField("Err", MatchError("refused"))))
}
