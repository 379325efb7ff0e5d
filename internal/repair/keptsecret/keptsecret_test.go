package keptsecret_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

var (
	kcp     = &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "prod"}}
	crt     = keptsecret.Reference{Secret: "cloud", Key: corev1.TLSCertKey}
	key     = keptsecret.Reference{Secret: "cloud", Key: corev1.TLSPrivateKeyKey}
	crtOnly = map[string][]byte{crt.Key: []byte("certificate")}
	whole   = map[string][]byte{crt.Key: []byte("certificate"), key.Key: []byte("key")}
)

func original() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "cloud"}, Type: corev1.SecretTypeTLS, Data: whole}
}

// wholeCopy is what the first release stored for original. Its names are spelled out, since they may never change.
func wholeCopy() *corev1.Secret {
	return &corev1.Secret{Type: "keelson.cluster.x-k8s.io/kept-secret", Data: whole, ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "prod-kept-56681010b753e1ab",
		Labels: map[string]string{
			"cluster.x-k8s.io/cluster-name":        "prod",
			"cluster.x-k8s.io/control-plane-name":  "prod",
			"keelson.cluster.x-k8s.io/kept-secret": "copy",
		},
		Annotations: map[string]string{
			"keelson.cluster.x-k8s.io/original-name": "cloud",
			"keelson.cluster.x-k8s.io/original-type": "kubernetes.io/tls",
			"keelson.cluster.x-k8s.io/booted-with":   "{}",
		},
	}}
}

func bootedWith(r keptsecret.Reference) []revision.Machine {
	machine, config := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "first"}}, &bootstrapv1.KubeadmConfig{}
	machine.Spec.Bootstrap.DataSecretName = new("first")
	source := bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: r.Secret, Key: r.Key}}
	config.Spec.Files = []bootstrapv1.File{{ContentFrom: source}}
	return []revision.Machine{{Machine: machine, Config: config}}
}

// namespace holds Secrets, and like an API server refuses a TLS Secret with no private key.
type namespace struct {
	*WithT
	ctx context.Context
	api client.Client
}

func namespaceWith(t *testing.T, secrets ...client.Object) namespace {
	create := func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
		if secret, _ := object.(*corev1.Secret); secret.Type == corev1.SecretTypeTLS && secret.Data[key.Key] == nil {
			return apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, secret.Name, nil)
		}
		return c.Create(ctx, object, options...)
	}
	api := fake.NewClientBuilder().WithObjects(secrets...).WithInterceptorFuncs(interceptor.Funcs{Create: create}).Build()
	return namespace{NewWithT(t), t.Context(), api}
}

// observe reads as a pass does.
func (n namespace) observe(inUse ...keptsecret.Reference) keptsecret.Keeper {
	set, err := keptsecret.ReadCopies(n.ctx, n.api, kcp, inUse)
	n.Expect(err).NotTo(HaveOccurred())
	for _, r := range inUse {
		n.Expect(set.ReadOriginal(n.ctx, n.api, client.ObjectKey{Namespace: kcp.Namespace, Name: r.Secret})).To(Succeed())
	}
	return keptsecret.Keeper{Live: n.api, KCP: kcp, Cluster: "prod", Set: set, KnowsAllUses: true}
}

func (n namespace) stored(secret *corev1.Secret) (*corev1.Secret, error) {
	stored := &corev1.Secret{}
	if err := n.api.Get(n.ctx, client.ObjectKeyFromObject(secret), stored); err != nil {
		return nil, err
	}
	return stored, nil
}

func TestACopyFollowsTheKeysInUse(t *testing.T) {
	n := namespaceWith(t, original())
	n.Expect(n.observe(crt).Keep(n.ctx, nil)).To(Succeed())
	n.Expect(n.stored(wholeCopy())).To(HaveField("Data", crtOnly))

	more := n.observe(crt, key)
	n.Expect(more.Set.Changed(bootedWith(key))).To(BeEmpty(), "a key that has yet to be copied has not changed")
	n.Expect(more.Keep(n.ctx, bootedWith(key))).To(Succeed())
	n.Expect(n.stored(wholeCopy())).To(HaveField("Data", whole))
	n.Expect(n.observe(crt, key).Set.Changed(bootedWith(key))).To(BeEmpty())

	n.Expect(n.observe().Keep(n.ctx, nil)).To(Succeed())
	n.Expect(n.stored(wholeCopy())).Error().To(Satisfy(apierrors.IsNotFound))
}

func TestNothingIsDroppedWhileAUseMayBeUnknown(t *testing.T) {
	n := namespaceWith(t, original(), wholeCopy())
	for _, unsure := range []keptsecret.Keeper{n.observe(), n.observe(crt)} {
		unsure.KnowsAllUses = false
		n.Expect(unsure.Keep(n.ctx, nil)).To(Succeed())
		n.Expect(n.stored(wholeCopy())).To(HaveField("Data", whole))
	}
}

func TestAWholeCopyOfTheReleaseStillRestores(t *testing.T) {
	n := namespaceWith(t, wholeCopy())
	n.Expect(n.observe(crt).Keep(n.ctx, bootedWith(crt))).To(Succeed())
	keeper := n.observe(crt)
	n.Expect(keeper.Set.Find(crt)).To(Equal(keptsecret.OnlyKept))
	n.Expect(keeper.Set.Changed(bootedWith(crt))).To(BeEmpty())
	n.Expect(keeper.Restore(n.ctx, crt.Secret)).To(Succeed())
	n.Expect(n.stored(original())).To(And(HaveField("Data", whole), HaveField("Type", corev1.SecretTypeTLS)))
}

func TestAWholeCopyOfTheReleaseShrinksAndOnlyAChangeOfItsKeyCounts(t *testing.T) {
	n, machines := namespaceWith(t, original(), wholeCopy()), bootedWith(crt)
	expectChanged := func(want OmegaMatcher) {
		t.Helper()
		keeper := n.observe(crt)
		n.Expect(keeper.Set.Changed(machines)).To(want)
		n.Expect(keeper.Keep(n.ctx, machines)).To(Succeed())
		n.Expect(n.observe(crt).Set.Changed(machines)).To(want)
	}
	rotate := func(r keptsecret.Reference) {
		secret, err := n.stored(original())
		n.Expect(err).NotTo(HaveOccurred())
		secret.Data[r.Key] = []byte("rotated")
		n.Expect(n.api.Update(n.ctx, secret)).To(Succeed())
	}
	expectChanged(BeEmpty())
	n.Expect(n.stored(wholeCopy())).To(HaveField("Data", crtOnly))
	rotate(key)
	expectChanged(BeEmpty())
	rotate(crt)
	expectChanged(HaveKeyWithValue("first", ConsistOf("cloud")))
}

func TestACopyWithTooFewKeysForItsTypeIsRestoredAsOpaque(t *testing.T) {
	n := namespaceWith(t, original())
	n.Expect(n.observe(crt).Keep(n.ctx, nil)).To(Succeed())
	n.Expect(n.api.Delete(n.ctx, original())).To(Succeed())
	n.Expect(n.observe(crt).Restore(n.ctx, crt.Secret)).To(Succeed())
	n.Expect(n.stored(original())).To(And(HaveField("Data", crtOnly), HaveField("Type", corev1.SecretTypeOpaque)))
}

func TestTheClustersOwnSecretsAreNotCopied(t *testing.T) {
	ca := original()
	ca.Name = "prod-ca"
	n := namespaceWith(t, ca)
	n.Expect(n.observe(keptsecret.Reference{Secret: ca.Name, Key: crt.Key}).Keep(n.ctx, nil)).To(Succeed())
	var secrets corev1.SecretList
	n.Expect(n.api.List(n.ctx, &secrets)).To(Succeed())
	n.Expect(secrets.Items).To(HaveLen(1))
}

func TestASecretThatExistsCountsWhateverItsCopyHas(t *testing.T) {
	shrunk := original()
	shrunk.Data = crtOnly
	n := namespaceWith(t, shrunk, wholeCopy())
	misnamed := keptsecret.Reference{Secret: "no/name", Key: crt.Key}
	set := n.observe(crt, key, misnamed).Set
	n.Expect(set.Find(crt)).To(Equal(keptsecret.Present))
	n.Expect(set.Find(key)).To(Equal(keptsecret.NoKey))
	n.Expect(set.Find(misnamed)).To(Equal(keptsecret.NoSecret))
	n.Expect(n.observe().Set.Find(crt)).To(Equal(keptsecret.Unread))
}

func TestARestoredSecretIsRemovedAgainUnlessSomeoneHasWrittenToIt(t *testing.T) {
	for writer, want := range map[client.FieldOwner]OmegaMatcher{
		"keelson": BeNil(),
		"flux":    And(HaveField("OwnerReferences", BeEmpty()), HaveField("Labels", Not(HaveKey("keelson.cluster.x-k8s.io/kept-secret")))),
	} {
		n := namespace{NewWithT(t), t.Context(), fake.NewClientBuilder().WithObjects(wholeCopy()).WithReturnManagedFields().Build()}
		n.Expect(n.observe(crt).Restore(n.ctx, crt.Secret)).To(Succeed())
		annotate := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"synced": "yes"}}}`))
		n.Expect(n.api.Patch(n.ctx, original(), annotate, writer)).To(Succeed())
		n.Expect(n.observe(crt).RemoveRestored(n.ctx)).To(Succeed())
		left, _ := n.stored(original())
		n.Expect(left).To(want, string(writer))
	}
}

func TestInlineFallsBackOnTheCopy(t *testing.T) {
	n, spec := namespaceWith(t, wholeCopy()), &bootedWith(crt)[0].Config.Spec
	password := bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: key.Secret, Key: key.Key}}
	spec.Users = []bootstrapv1.User{{PasswdFrom: password}}
	n.Expect(keptsecret.Inline(n.ctx, namespaceWith(t).api, kcp, spec)).To(MatchError(ContainSubstring("which is gone")))
	n.Expect(keptsecret.Inline(n.ctx, n.api, kcp, spec)).To(Succeed())
	n.Expect(spec.Files).To(ConsistOf(bootstrapv1.File{Content: "certificate"}))
	n.Expect(spec.Users).To(ConsistOf(bootstrapv1.User{Passwd: "key"}))
}

func TestAChangeThatOvertakesAnotherIsNoticed(t *testing.T) {
	n, first, second := namespaceWith(t, original()), bootedWith(crt)[0], bootedWith(crt)[0]
	second.Name = "second"
	machines, references := []revision.Machine{first, second}, []keptsecret.Reference{crt}
	changeTo := func(content string) keptsecret.Keeper {
		changed := original()
		changed.Data = map[string][]byte{crt.Key: []byte(content), key.Key: []byte("key")}
		n.Expect(n.api.Update(n.ctx, changed)).To(Succeed())
		n.Expect(n.observe(crt).Keep(n.ctx, machines)).To(Succeed())
		return n.observe(crt)
	}
	changeTo("one")
	keeper := changeTo("two")
	n.Expect(keeper.Set.OthersGotOtherContent(first, machines, references)).To(BeFalse())
	n.Expect(keeper.NoteDelivered(n.ctx, first.Name, references, true)).To(Succeed())
	n.Expect(n.observe(crt).Set.OthersGotOtherContent(second, machines, references)).To(BeFalse(), "the first has what is wanted")
	n.Expect(changeTo("three").Set.OthersGotOtherContent(first, machines, references)).To(BeTrue())
}
