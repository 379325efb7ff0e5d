package upstream_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/validation"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/upstream"
)

func TestAMachineKeepsRoomForItsOwnAnnotations(t *testing.T) {
	g := NewWithT(t)
	annotationsWith := func(size int) map[string]string {
		kcp := &controlplanev1.KubeadmControlPlane{}
		kcp.Name, kcp.Spec.Version = "full", "v1.34.3"
		kcp.Spec.MachineTemplate.ObjectMeta.Annotations = map[string]string{"small": "x", "large": strings.Repeat("x", size)}
		machine, err := upstream.NewMachine(kcp, &clusterv1.Cluster{}, "")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(validation.ValidateAnnotationsSize(machine.Annotations)).To(Succeed())
		return machine.Annotations
	}
	g.Expect(annotationsWith(validation.TotalAnnotationSizeLimitB - 20)).To(And(HaveKey("small"), Not(HaveKey("large"))))
	g.Expect(annotationsWith(250 << 10)).To(And(HaveKey("small"), HaveKey("large")))
}
