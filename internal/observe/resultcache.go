package observe

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
)

// ResultCache spares a reading of a control plane the work that the last one did on the same objects.
// Its zero value is ready for use. Confirm goes without, so no change rests on it, but for the check of the authorities.
type ResultCache struct {
	revisions   generations[objectVersion, revision.Stored]
	differences generations[comparison, []string]
	alignments  generations[alignmentBasis, kubeadmconfig.Alignment]
	hosts       generations[objectVersion, host]
	authorities generations[authorityVersions, authorityCheck]
	lives       generations[objectVersion, plan.Authority]
	answers     generations[question, bool]
}

// generations holds the results that this reading and the last one asked for.
type generations[Key comparable, Value any] struct {
	last, current map[Key]Value
}

func (r *ResultCache) startReading() {
	r.revisions.turn()
	r.differences.turn()
	r.alignments.turn()
	r.hosts.turn()
	r.authorities.turn()
	r.lives.turn()
	r.answers.turn()
}

func (r *generations[Key, Value]) turn() {
	r.last, r.current = r.current, map[Key]Value{}
}

func (r *generations[Key, Value]) get(key Key, compute func() (Value, error)) (value Value, err error) {
	value, known := r.current[key]
	if !known {
		value, known = r.last[key]
	}
	if !known {
		if value, err = compute(); err != nil {
			return value, err
		}
	}
	r.current[key] = value
	return value, nil
}

// objectVersion names one state of an object.
type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

// specVersion names one state of an object's spec.
type specVersion struct {
	uid        types.UID
	generation int64
}

func specOf(object metav1.Object) specVersion {
	return specVersion{object.GetUID(), object.GetGeneration()}
}

func (s *State) decode(secret *corev1.Secret) revision.Stored {
	decode := func() (revision.Stored, error) { return revision.Decode(secret), nil }
	stored, _ := s.results.revisions.get(objectVersion{secret.UID, secret.ResourceVersion}, decode)
	return stored
}

// nameSuffices reports whether a revision's name stands for its content. One recovered from a Machine can keep its name and change.
func (s *State) nameSuffices(r revision.Revision) bool {
	stored, found := s.History.Find(r.Name)
	return r.Name == s.Spec.Name || (found && stored.Damage == nil)
}

// comparison is all that Revision.Differences goes by.
type comparison struct {
	revision, recorded             string
	revisionDigest, recordedDigest string
	kcp, cluster, machine          specVersion
	config, infra                  string
	twin                           bool
}

func (s *State) differences(ctx context.Context, r revision.Revision, m revision.Machine, twin bool) ([]string, error) {
	compare := func() ([]string, error) { return r.Differences(ctx, s.KCP, s.Cluster, m) }
	if !s.nameSuffices(r) {
		return compare()
	}
	basis := comparison{revision: r.Name, recorded: m.Revision(), twin: twin}
	basis.kcp, basis.cluster, basis.machine = specOf(s.KCP), specOf(s.Cluster), specOf(m)
	basis.revisionDigest, basis.recordedDigest = r.MachineDigest, m.Digest
	basis.config, basis.infra = m.DependentVersions()
	return s.results.differences.get(basis, compare)
}

// alignmentBasis is all that kubeadmconfig.Align goes by.
type alignmentBasis struct {
	kcp, cluster, booted specVersion
	admitted             string
	skipsDNS             bool
	configMap            objectVersion
	// data is here because a restore of the workload cluster's etcd can repeat a resourceVersion.
	data string
}

func (s *State) align(configMap *corev1.ConfigMap) (kubeadmconfig.Alignment, error) {
	target := kubeadmconfig.Target{ControlPlane: s.Effective, Cluster: s.Cluster}
	target.Booted = &s.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration
	basis := alignmentBasis{
		kcp: specOf(s.KCP), cluster: specOf(s.Cluster), admitted: s.Admitted.Name,
		skipsDNS:  metav1.HasAnnotation(s.Effective.ObjectMeta, controlplanev1.SkipCoreDNSAnnotation),
		configMap: objectVersion{configMap.UID, configMap.ResourceVersion}, data: fmt.Sprint(configMap.Data),
	}
	if oldest := s.Machines[0].Config; oldest != nil && !s.Observation.Machines[0].MatchesAdmitted {
		target.Booted, basis.booted = &oldest.Spec.ClusterConfiguration, specOf(oldest)
	}
	align := func() (kubeadmconfig.Alignment, error) { return kubeadmconfig.Align(configMap, target) }
	if !s.nameSuffices(s.Admitted) {
		return align()
	}
	return s.results.alignments.get(basis, align)
}
