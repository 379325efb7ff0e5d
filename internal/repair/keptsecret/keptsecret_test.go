package keptsecret_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
