package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// defaultValidityDays is how long kubeadm makes certificates last unless it is told otherwise.
const defaultValidityDays = 365

// compareWithSpec reads the spec's revision and the stored ones, which is what the planner chooses the admitted revision by.
func (o *Observer) compareWithSpec(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	var noTemplate string
	state.Template, noTemplate = o.template(ctx, state, state.KCP.Spec.MachineTemplate.Spec.InfrastructureRef)
	state.Spec = revision.Of(state.KCP).WithTemplate(state.Template)
	o.history(ctx, reader, state)
	s.Spec = summarize(state.Spec, noTemplate)
	s.Spec.Unbuildable = cmp.Or(s.Spec.Unbuildable, state.historyUnread)
	s.ApprovedChain = state.approvedChain()
	state.findOutdated(ctx)
	for i, m := range state.Machines {
		if m.Revision() == "" {
			s.Machines[i].Recovered = state.recovered(m).Name
		}
	}
	state.anticipateStamps(ctx)
}

func (s *State) findOutdated(ctx context.Context) {
	s.Outdated = map[string][]string{}
	for i, m := range s.Machines {
		s.Outdated[m.Name] = s.compare(ctx, s.Spec, m)
		s.Observation.Machines[i].MatchesSpec = len(s.Outdated[m.Name]) == 0
	}
}

// narrowToVersion puts the admitted revision, at the spec's version, in the place of the spec, if only that version is expedited.
func (o *Observer) narrowToVersion(ctx context.Context, state *State) {
	s := &state.Observation
	if !s.ExpeditesVersionAlone() {
		return
	}
	whole, unbuildable := s.Spec, s.Admitted.Unbuildable
	state.Spec = state.named(state.Admitted.AtVersion(state.Spec.Version))
	s.Spec = summarize(state.Spec, unbuildable)
	s.Spec.PartOf, s.Spec.Unbuildable = &whole, cmp.Or(s.Spec.Unbuildable, unbuildable)
	s.Changes, s.ChangesOnlyVersion, s.RevertsThroughClass = nil, false, false
	state.findOutdated(ctx)
	o.compareWithAdmitted(ctx, state)
}

// anticipateStamps gives the last admitted revision to the Machines that match it, if none records it yet. A revision that
// replaces no Machine is in use from its admission, and would otherwise be dropped by an edit that came before upkeep's next write.
func (s *State) anticipateStamps(ctx context.Context) {
	name := s.Observation.Record.Admitted
	recordsIt := func(m revision.Machine) bool { return m.Revision() == name }
	admittedLast := len(s.History) > 0 && s.History[0].Name == name && s.History[0].Damage == nil
	if !admittedLast || name == s.Spec.Name || slices.ContainsFunc(s.Machines, recordsIt) {
		return
	}
	for i, m := range s.Machines {
		if m.Revision() != "" && len(s.compare(ctx, s.History[0].Revision, m)) == 0 {
			s.Observation.Machines[i].Revision = name
		}
	}
}

// history reads the stored revisions, which give the spec's its name and the older Machines their digests.
func (o *Observer) history(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	if !o.WithoutSecrets {
		stored, err := revision.Load(ctx, reader, state.KCP, state.decode)
		if err != nil {
			// With no witness, the record is neither followed nor corrected.
			state.historyUnread = state.cannotRead(ctx, "The revision Secrets", err)
			s.History, s.Incomparable = []string{s.Record.Admitted}, state.historyUnread
		}
		state.History = stored.WithSettingsFilled(state.Spec, state.Machines)
	}
	for i, m := range state.Machines {
		state.Machines[i].Digest = state.History.DigestOf(m)
	}
	state.Spec = state.named(state.Spec)
	if o.WithoutSecrets {
		state.Spec = state.Spec.WithName(reportedName(state))
		state.History = historyFromMachines(state)
	}
	for _, stored := range state.History {
		if stored.Damage == nil {
			s.History = append(s.History, stored.Name)
		}
	}
}

// named returns a revision under the name that it has on this control plane.
func (s *State) named(r revision.Revision) revision.Revision {
	record := s.Observation.Record
	return s.History.Name(r, s.Machines, revision.Admission{Name: record.Admitted, Digest: record.Digest})
}

// recovered returns the revision that a Machine shows. That is the spec's in name too if the two would make the same Machine.
func (s *State) recovered(m revision.Machine) revision.Revision {
	r := revision.Recover(s.KCP, m)
	if r.MachineDigest == s.Spec.MachineDigest {
		return r.WithName(s.Spec.Name)
	}
	return r
}

// compareWithAdmitted loads the revisions that the planner picks as admitted and as its fallback.
func (o *Observer) compareWithAdmitted(ctx context.Context, state *State) {
	s := &state.Observation
	state.Admitted, s.Admitted = o.revisionFrom(ctx, state, s.AdmittedSource())
	if source, ok := s.FallbackSource(); ok {
		state.Fallback, s.Fallback = o.revisionFrom(ctx, state, source)
	}
	pending := state.Admitted.Name != state.Spec.Name
	for i, m := range state.Machines {
		s.Machines[i].MatchesAdmitted = s.Machines[i].MatchesSpec
		if pending {
			s.Machines[i].MatchesAdmitted = len(state.compare(ctx, state.Admitted, m)) == 0
		}
	}
	state.Effective = state.Admitted.Into(state.KCP)
	if !state.Admitted.Known.DNS {
		// Its dns settings are a Machine's, and applying them could take CoreDNS back.
		metav1.SetMetaDataAnnotation(&state.Effective.ObjectMeta, controlplanev1.SkipCoreDNSAnnotation, "")
	}
	if !pending {
		return
	}
	s.Changes = state.changesSince(state.Admitted)
	if o.WithoutSecrets && len(s.Changes) == 0 && revision.ShortName(state.Spec.Name) == revision.ShortName(state.Admitted.Name) {
		s.Changes = []string{"a setting, which only the admitted revision's Secret would show"}
	}
	s.RevertsThroughClass = s.FromClusterClass && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool {
		built, isStored := state.History.Find(m.Revision())
		return isStored && len(state.Outdated[m.Name]) == 0 && len(state.changesSince(built.Revision)) == 0
	})
	s.ChangesOnlyVersion = state.named(state.Spec.AtVersion(state.Admitted.Version)).Name == state.Admitted.Name
}

// changesSince names the fields in which the spec differs from a revision. The name that a ClusterClass gives a template is none.
func (s *State) changesSince(r revision.Revision) []string {
	if s.Observation.FromClusterClass && revision.SameTemplateContent(r, s.Spec) {
		r.InfrastructureRef = s.Spec.InfrastructureRef
	}
	return revision.Changes(r, s.Spec)
}

// compare says how a Machine falls short of a revision. One that cannot be compared neither passes for current nor is replaced.
func (s *State) compare(ctx context.Context, r revision.Revision, m revision.Machine) []string {
	twin := s.History.ClonedFromTwin(s.Cluster, m, r)
	if twin {
		m = m.AsIfClonedFrom(r)
	}
	differences, err := s.differences(ctx, r, m, twin)
	if err != nil {
		s.Observation.Incomparable = s.cannotRead(ctx, "How Machine "+m.Name+" differs from revision "+r.Name, err)
		return []string{s.Observation.Incomparable}
	}
	return differences
}

// revisionFrom returns the spec's revision, or a Machine's: the stored one, or else what the Machine itself shows.
func (o *Observer) revisionFrom(ctx context.Context, state *State, source int) (revision.Revision, plan.Revision) {
	s := &state.Observation
	if source == plan.FromSpec {
		return state.Spec, s.Spec
	}
	m := state.Machines[source]
	stored, found := state.History.Find(s.Machines[source].Revision)
	r, damage := stored.Revision, ""
	if !found || stored.Damage != nil {
		// Recover fills from the spec whatever the Machine does not show, which would let a held change through.
		s.Unmanageable = cmp.Or(s.Unmanageable, state.details[source].unread)
		r = state.recovered(m)
		// The name is kept, so that Machines built for a repair count as equal to the others.
		r = r.WithName(cmp.Or(m.Revision(), r.Name))
		if m.Revision() != "" && m.Revision() == s.Record.Admitted {
			damage = cmp.Or(state.historyUnread, describeDamage(state.KCP, r.Name, stored.Damage))
		}
	}
	template, noTemplate := o.template(ctx, state, r.InfrastructureRef)
	r = r.Following(template)
	summary := summarize(r, noTemplate)
	summary.Damage, summary.Unbuildable = damage, cmp.Or(summary.Unbuildable, state.historyUnread)
	return r, summary
}

func describeDamage(kcp *controlPlane, name string, damage error) string {
	problem := "is missing"
	if damage != nil {
		problem = damage.Error()
	}
	return fmt.Sprintf("Secret %s, which holds the admitted revision, %s: restore it, or remove the %s annotation to have it rebuilt "+
		"from the newest Machine", revision.SecretName(kcp.Name, name), problem, v1alpha1.AdmittedRevisionAnnotation)
}

// summarize gives the planner's view of a revision. noTemplate matters only if the revision has no copy of its template.
func summarize(r revision.Revision, noTemplate string) plan.Revision {
	kind := r.InfrastructureRef.GroupKind()
	kind.Kind = strings.TrimSuffix(kind.Kind, clusterv1.TemplateSuffix)
	config := &r.KubeadmConfigSpec.ClusterConfiguration
	summary := plan.Revision{
		Name: r.Name, Digest: r.Digest(), InfrastructureKind: kind.String(), EtcdTag: config.Etcd.Local.ImageTag,
		CertificateValidity: days(cmp.Or(config.CertificateValidityPeriodDays, defaultValidityDays)),
	}
	var err error
	summary.Version, err = semver.ParseTolerant(r.Version)
	switch {
	case err != nil:
		summary.Unbuildable = fmt.Sprintf("%q is not a version: correct spec.version", r.Version)
	case r.Template == nil:
		summary.Unbuildable = noTemplate
	}
	return summary
}

// Revision returns the spec's, the admitted or the fallback revision by name.
func (s *State) Revision(name string) revision.Revision {
	switch name {
	case s.Spec.Name:
		return s.Spec
	case s.Admitted.Name:
		return s.Admitted
	}
	return s.Fallback
}

// StoredRevision returns the admitted revision, or one that has its Secret, by name.
func (s *State) StoredRevision(name string) (revision.Revision, error) {
	if name == s.Admitted.Name {
		return s.Admitted, nil
	}
	stored, found := s.History.Find(name)
	if !found || stored.Damage != nil {
		return revision.Revision{}, fmt.Errorf("the Secret of revision %s is gone or damaged", name)
	}
	return stored.Revision, nil
}

// MachineDigest returns the digest that goes with the name which a Machine is to record, or nothing if that is not known.
func (s *State) MachineDigest(m revision.Machine, name string) string {
	if name == m.Revision() && m.Digest != "" {
		return m.Digest
	}
	if r := s.Revision(name); r.Name == name {
		return r.MachineDigest
	}
	return ""
}

// reportedName returns the manager's name for a spec that it has seen, since the Secrets decide whether a name has a suffix.
func reportedName(state *State) string {
	pending := state.Observation.Record.Pending
	if state.KCP.Status.ObservedGeneration == state.KCP.Generation && revision.ShortName(pending) == revision.ShortName(state.Spec.Name) {
		return pending
	}
	return state.Spec.Name
}

// historyFromMachines stands in for the revision Secrets. It takes the record's word for which revision is admitted,
// and the content of each from the spec or from its newest Machine. That is good for a forecast, and not for a step.
func historyFromMachines(state *State) (history revision.History) {
	owner := metav1.NewControllerRef(state.KCP, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	add := func(name string, content revision.Revision) {
		if _, known := history.Find(name); known || name == "" {
			return
		}
		content = content.WithName(name)
		if name == state.Spec.Name {
			content = state.Spec
		}
		unread := &corev1.Secret{}
		unread.Name, unread.OwnerReferences = revision.SecretName(state.KCP.Name, name), []metav1.OwnerReference{*owner}
		history = append(history, revision.Stored{Revision: content, Secret: unread})
	}
	for _, m := range slices.Backward(state.Machines) {
		add(m.Revision(), revision.Recover(state.KCP, m))
	}
	admitted := state.Observation.Record.Admitted
	add(admitted, revision.Revision{})
	if first, found := history.Find(admitted); found {
		history = append(revision.History{first}, slices.DeleteFunc(history, func(s revision.Stored) bool { return s.Name == admitted })...)
	}
	return history
}

// RunningRevision returns the revision that the cluster's data, as it is now, is to be restored at.
func (s *State) RunningRevision() revision.Revision {
	// The stored revision has its template even if that has been deleted since.
	name := s.Observation.SnapshotRevision()
	if stored, _ := s.History.Find(name); name != s.Admitted.Name || s.Admitted.Template == nil {
		return stored.Revision
	}
	return s.Admitted
}

// OnTemplate returns a revision that differs from another only in its infrastructure template, which is of the same kind.
func (o *Observer) OnTemplate(ctx context.Context, state *State, r revision.Revision, name string) (revision.Revision, error) {
	r.InfrastructureRef.Name = name
	template, problem := o.template(ctx, state.Copy(), r.InfrastructureRef)
	if problem != "" {
		return r, errors.New(strings.ReplaceAll(problem, templateField, "spec.machineTemplate"))
	}
	return r.AtVersion(r.Version).WithTemplate(template), nil
}
