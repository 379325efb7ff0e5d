package observe

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/inplace"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// reaches works out what keelson-node could do for each Machine, if a policy asks for that.
func (s *State) reaches() {
	o := &s.Observation
	if !o.UpdatesInPlace() {
		return
	}
	o.Spec.Inputs, o.Admitted.Inputs = s.inputsOf(s.Spec), s.inputsOf(s.Admitted)
	for i := range o.Machines {
		m := &o.Machines[i]
		m.ToSpec = s.reach(i, s.Spec, m.MatchesSpec)
		if m.ToAdmitted = m.ToSpec; s.Admitted.Name != s.Spec.Name {
			m.ToAdmitted = s.reach(i, s.Admitted, m.MatchesAdmitted)
		}
	}
}

func (s *State) reach(i int, r revision.Revision, matches bool) plan.Reach {
	if !s.Machines[i].Complete() {
		return plan.Reach{}
	}
	// Most Machines have nothing to change, and are spared the comparison.
	if matches && len(s.Observation.Machines[i].ChangedSecrets) == 0 {
		return plan.Reach{Covered: true}
	}
	change := s.ChangeOf(s.Machines[i], r, matches)
	uncovered := change.Uncovered()
	return plan.Reach{Covered: len(uncovered) == 0, Uncovered: uncovered, Refreshes: change.Refreshes()}
}

// ChangeOf returns what takes a Machine to a revision, which it may match already.
func (s *State) ChangeOf(m revision.Machine, to revision.Revision, matches bool) inplace.Change {
	from := to
	if stored, found := s.History.Find(m.Revision()); !matches && found && stored.Damage == nil {
		from = stored.Revision
	} else if !matches {
		from = revision.Recover(s.KCP, m)
	}
	if s.History.ClonedFromTwin(s.Cluster, m, to) || m.IsClonedFrom(to) {
		from.InfrastructureRef = to.InfrastructureRef
	}
	return inplace.Change{From: from, To: to, Content: s.Secrets.Content, Stale: s.Secrets.Stale(m)}
}

// ServiceAccountKey is nil if its Secret has not been read.
func (s *State) ServiceAccountKey() []byte {
	if keys := s.Certificates.GetByPurpose(secret.ServiceAccount); keys != nil && keys.KeyPair != nil {
		return keys.KeyPair.Key
	}
	return nil
}

// inputsOf is keyed, since it goes on record where people who may not read the Secrets could try guesses against it.
func (s *State) inputsOf(r revision.Revision) string {
	references := keptsecret.References(&r.KubeadmConfigSpec)
	isUnread := func(reference keptsecret.Reference) bool { return s.Secrets.Find(reference) == keptsecret.Unread }
	if len(references) == 0 || s.ServiceAccountKey() == nil || slices.ContainsFunc(references, isUnread) {
		return ""
	}
	inputs := hmac.New(sha256.New, s.ServiceAccountKey())
	for _, reference := range references {
		inputs.Write(fmt.Appendf(nil, "%x\n", sha256.Sum256(s.Secrets.Content(reference))))
	}
	return fmt.Sprintf("%.8x", inputs.Sum(nil))
}

// readOrder reads the cluster's Order, if some Machine has an open update.
func (w *Workload) readOrder(ctx context.Context, s *plan.Observation) (read plan.Order, err error) {
	if !slices.ContainsFunc(s.Machines, func(m plan.Machine) bool { return m.Update.IsOpen() }) {
		return read, nil
	}
	// A server that cannot decrypt the Secret has answered all the same. Keelson then hears nothing of the node, until its time is up.
	if w.Order, err = nodehelper.ReadOrder(ctx, w.Client); apierrors.IsInternalError(err) {
		return read, nil
	} else if w.Order == nil {
		return read, err
	}
	read.Letters = order.Read(w.Order.Data)
	read.Report.Problem = oneShortLine(read.Report.Problem)
	isOrdered := func(m plan.Machine) bool { return m.Update.ID == read.ID && m.Update.State == plan.UpdateOrdered }
	if read.Report.Phase == order.Unheard && slices.ContainsFunc(s.Machines, isOrdered) {
		read.HasCourier, read.Problem, err = nodehelper.HasCourier(ctx, w.Client, read.ID)
	}
	return read, err
}

// oneShortLine makes what a node says fit for an annotation, an event and a terminal.
func oneShortLine(text string) string {
	const most = 500
	printable := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", most, strings.Join(printable, " "))
}
