package restore

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/observe"
)

func TestARestoreIsRefusedBeforeAnythingIsDownloaded(t *testing.T) {
	for name, c := range map[string]struct {
		origin, watchFilter string
		age                 time.Duration
		phase               v1alpha1.RestorePhase
		message             string
	}{
		"a copy":                   {origin: "earlier", phase: v1alpha1.RestoreRefused, message: "This is a copy"},
		"an unreadable kubeconfig": {origin: "own", phase: v1alpha1.RestoreRefused, message: "cannot be asked whether it still runs"},
		"an old one":               {origin: "own", age: 2 * time.Hour, phase: v1alpha1.RestoreRefused, message: "has expired"},
		"not for another shard":    {origin: "own", watchFilter: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
			cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmControlPlane", Name: "prod"}
			kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}
			kubeconfig := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "prod-kubeconfig"}, Data: map[string][]byte{"value": []byte("{")}}
			restore := &v1alpha1.EtcdRestore{
				ObjectMeta: metav1.ObjectMeta{Name: "restore", UID: "own", Annotations: map[string]string{v1alpha1.OriginAnnotation: c.origin}},
				Spec:       v1alpha1.EtcdRestoreSpec{ClusterName: "prod"},
			}
			restore.CreationTimestamp = metav1.NewTime(time.Now().Add(-c.age))
			w := fake.NewClientBuilder().WithScheme(scheme.New()).WithStatusSubresource(restore).WithObjects(cluster, kcp, kubeconfig, restore).Build()

			key := client.ObjectKeyFromObject(restore)
			runner := etcdjob.Runner{Observer: &observe.Observer{Cached: w, Live: w}, WatchFilter: c.watchFilter}
			g.Expect(checker{Runner: runner}.Reconcile(ctx, ctrl.Request{NamespacedName: key})).To(BeZero())
			g.Expect(w.Get(ctx, key, restore)).To(Succeed())
			g.Expect(restore.Status.Phase).To(Equal(c.phase))
			g.Expect(restore.Status.Message).To(ContainSubstring(c.message))
		})
	}
}
