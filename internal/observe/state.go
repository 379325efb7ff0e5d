package observe

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
)

// State is an Observation together with the objects that it was read from. Once it has been returned it is
// read-only: a later stage that knows more returns a copy, or what it has found.
type State struct {
	Observation plan.Observation

	KCP     *controlplanev1.KubeadmControlPlane
	Cluster *clusterv1.Cluster
	// Machines are the control plane's own, oldest first and in the order of Observation.Machines. Orphans have no controller.
	Machines []revision.Machine
	Orphans  []*clusterv1.Machine
	// Staged are a restore's Machines that are no part of the control plane yet, in the order of the Observation's.
	Staged []revision.Machine
	// Outdated says, by Machine, how it differs from the spec.
	Outdated map[string][]string

	// Spec, Admitted and Fallback are the revisions of the same names in the Observation.
	Spec, Admitted, Fallback revision.Revision
	History                  revision.History
	// Effective is the control plane with the admitted revision in its spec.
	Effective *controlplanev1.KubeadmControlPlane
	// Template is the infrastructure template that the spec names, or nil if it is missing.
	Template     *unstructured.Unstructured
	Certificates secret.Certificates
	// Secrets are those that the spec and the admitted revision refer to.
	Secrets keptsecret.Set
	// MachineSets are in the order of the Observation's.
	MachineSets []clusterv1.MachineSet
	// Deployments are too. UnhealthyWorkers are the Machines that they name.
	Deployments      []clusterv1.MachineDeployment
	UnhealthyWorkers []*clusterv1.Machine

	// Restores are the Cluster's EtcdRestores. RestoredWorkers says what the workers need, once a restored cluster answers.
	Restores        []v1alpha1.EtcdRestore
	RestoredWorkers []string

	// Workload is nil unless the workload cluster answered.
	Workload *Workload

	// ReadErrors are the reads that failed. The Observation has each one as a cause, in words fit for a status.
	ReadErrors []error

	// details are in the order of Machines.
	details []machineDetails
	// workers are in the order of the Recovery's.
	workers []*clusterv1.Machine
	// policies are all that are valid, whether or not they select the Cluster.
	policies []policy.Policy
	// subject is what the RolloutPolicies select the Cluster by. It is read only if there are any.
	subject policy.Subject
	// historyUnread says why History could not be read.
	historyUnread string
	results       *ResultCache
}

// Copy returns a State whose own fields, and those of its Observation, may be set. It shares the objects.
func (s *State) Copy() *State { return new(*s) }

// After returns a State with some of its objects as they have been written since. The Observation stays what was planned on.
func (s *State) After(written ...client.Object) *State {
	s = s.Copy()
	s.Machines = slices.Clone(s.Machines)
	for _, object := range written {
		switch object := object.(type) {
		case *controlplanev1.KubeadmControlPlane:
			s.KCP = object
		case *clusterv1.Machine:
			s.Machines[slices.IndexFunc(s.Machines, func(m revision.Machine) bool { return m.Name == object.Name })].Machine = object
		case *corev1.ConfigMap:
			s.Workload = new(*s.Workload)
			s.Workload.KubeadmConfig = kubeadmconfig.Alignment{ConfigMap: object}
		}
	}
	return s
}

// cannotRead notes a failed read, and returns its cause for the Observation. The error's own text goes only to the
// log: it can differ at each try, and a status that followed it would be written without end.
func (s *State) cannotRead(ctx context.Context, what string, err error) string {
	s.ReadErrors = append(s.ReadErrors, err)
	log.FromContext(ctx).Error(err, "A read failed, and whatever needs its answer waits", "what", what)
	if apierrors.IsForbidden(err) {
		return fmt.Sprintf("%s cannot be read, for want of rights: grant them in RBAC", what)
	}
	return fmt.Sprintf("%s cannot be read: the manager's log has the cause", what)
}
