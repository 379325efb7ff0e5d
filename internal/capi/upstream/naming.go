package upstream

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/desiredstate"
	stock "sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/admission"

	"github.com/keelson/keelson/internal/limit/confine"
)

// Upstream runs spec.machineNaming.template both to validate it and to name a Machine.
// Its 256 characters are enough for an endless loop.
var (
	checkingNaming = confine.NewJob("machine-naming-check", namingObjections)
	namingMachine  = confine.NewJob("machine-name", machineName)
)

// naming is all that a Machine's name is made from.
type naming struct{ Template, ControlPlane, Cluster string }

// MachineName draws a name for a further Machine.
func MachineName(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (string, error) {
	input := naming{Template: kcp.Spec.MachineNaming.Template, ControlPlane: kcp.Name, Cluster: cluster.Name}
	if confine.IsPlain(input.Template) {
		return machineName(input)
	}
	return namingMachine.Run(ctx, kcp.Namespace, input)
}

func machineName(n naming) (string, error) {
	kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: n.ControlPlane}}
	kcp.Spec.MachineNaming.Template = n.Template
	machine, err := desiredstate.ComputeDesiredMachine(kcp, &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: n.Cluster}}, "", nil)
	if err != nil {
		return "", &confine.WorkError{Text: err.Error()}
	}
	return machine.Name, nil
}

// validateNaming returns the stock objections to the machineNaming of the spec at a path.
func validateNaming(ctx context.Context, namespace string, spec *field.Path, n controlplanev1.MachineNamingSpec) (field.ErrorList, error) {
	var causes []metav1.StatusCause
	var err error
	switch {
	case n.Template == "":
	case confine.IsPlain(n.Template):
		causes, err = namingObjections(n.Template)
	default:
		causes, err = checkingNaming.Run(ctx, namespace, n.Template)
	}
	path := spec.Child("machineNaming", "template")
	if confine.IsLimit(err) {
		return field.ErrorList{field.Forbidden(path, "it "+err.Error()+": take out the loop or the growing value")}, nil
	}
	for i := range causes {
		causes[i].Field = path.String()
	}
	return redacted(causes), err
}

func namingObjections(template string) ([]metav1.StatusCause, error) {
	kcp := &controlplanev1.KubeadmControlPlane{}
	kcp.Spec.MachineNaming.Template = template
	_, refusal := (&stock.KubeadmControlPlane{}).ValidateCreate(context.Background(), kcp)
	causes, err := causesOf(refusal)
	return slices.DeleteFunc(causes, func(cause metav1.StatusCause) bool { return cause.Field != "spec.machineNaming.template" }), err
}
