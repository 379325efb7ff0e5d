package controlplane

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/upkeep"
)

func TestANodeGetsASecretAgainThatWasChangedBackDuringItsUpdate(t *testing.T) {
	for ordered, wantStale := range map[string]bool{"as the Secret is now": false, "as the Secret was meanwhile": true} {
		t.Run(ordered, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			named := metav1.ObjectMeta{Namespace: "ns", Name: "prod"}
			reference := keptsecret.Reference{Secret: named.Name, Key: "policy"}
			kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: named}
			kcp.Spec.Version = "v1.33.4"
			kcp.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{
				Path:        "/etc/kubernetes/pki/policy.yaml",
				ContentFrom: bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: reference.Secret, Key: reference.Key}},
			}}
			m := revision.Machine{
				Machine: &clusterv1.Machine{ObjectMeta: named},
				Config:  &bootstrapv1.KubeadmConfig{ObjectMeta: named, Spec: kcp.Spec.KubeadmConfigSpec},
			}
			m.Spec.Bootstrap.DataSecretName = &named.Name
			original := &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{reference.Key: []byte("as at boot")}}
			api := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(m.Machine, original).Build()

			state := &observe.State{KCP: kcp, Cluster: &clusterv1.Cluster{ObjectMeta: named}, Machines: []revision.Machine{m}, Admitted: revision.Of(kcp)}
			state.Observation.Machines = []plan.Machine{{Name: m.Name, Revision: state.Admitted.Name}}
			state.Observation.Admitted.Inputs = "as the Secret is now"
			readSecrets := func() {
				var err error
				state.Secrets, err = keptsecret.ReadCopies(ctx, api, kcp, []keptsecret.Reference{reference})
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(state.Secrets.ReadOriginal(ctx, api, client.ObjectKeyFromObject(original))).To(Succeed())
			}
			r := &actor{state: state, reconciler: &reconciler{client: api, keeper: upkeep.Keeper{Live: api}}}
			readSecrets()
			g.Expect(r.keeper.Secrets(state).Keep(ctx, state.Machines)).To(Succeed())
			readSecrets()

			update := plan.Update{ID: "first", Revision: state.Admitted.Name, Inputs: ordered}
			g.Expect(r.recordUpdate(ctx, plan.RecordUpdate{Machine: m.Name, Update: update})).To(Succeed())
			readSecrets()
			g.Expect(len(state.Secrets.Stale(m)) > 0).To(Equal(wantStale))
		})
	}
}
