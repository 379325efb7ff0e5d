package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

const day = 24 * time.Hour

// certified returns when Keelson last gave a Machine its certificates.
func certified(m Machine) time.Time { return latest(m.Created, m.Update.Renewed) }

// dueAtBirth reports whether rollout.before asked for a Machine's replacement as soon as the Machine existed. Its
// successor would be no better. kubeadm makes the certificates some time after the Machine is created, so where
// the spec asks for no more validity than rollout.before takes off, the Machine's first day counts as its birth.
func (o *Observation) dueAtBirth(m Machine) bool {
	if o.RenewBefore == 0 || m.CertificatesExpire.IsZero() {
		return false
	}
	birth := certified(m)
	if o.RenewBefore >= o.Admitted.CertificateValidity {
		birth = birth.Add(day)
	}
	return !m.CertificatesExpire.Add(-o.RenewBefore).After(birth)
}

// certificateLife returns how long a Machine's certificates last. Its age says too much if someone has renewed them by hand.
func (o *Observation) certificateLife(m Machine) time.Duration {
	life := m.CertificatesExpire.Sub(certified(m))
	if o.Admitted.CertificateValidity > 0 {
		return min(life, o.Admitted.CertificateValidity)
	}
	return life
}

// renewalTime returns when a Machine is replaced or updated for its certificates. Zero is never.
func (o *Observation) renewalTime(m Machine) time.Time {
	switch {
	case m.CertificatesExpire.IsZero():
		return time.Time{}
	case o.dueAtBirth(m):
		// A bad setting must not let the certificates expire either, so they are renewed in the last tenth of their life.
		return m.CertificatesExpire.Add(-m.CertificatesExpire.Sub(certified(m)) / 10)
	case o.RenewBefore > 0:
		return m.CertificatesExpire.Add(-o.RenewBefore)
	case !o.ungated():
		// A gate may be keeping back the very change that would have renewed them.
		return m.CertificatesExpire.Add(-o.certificateLife(m) / 10)
	}
	return time.Time{}
}

func (o *Observation) certificatesExpiring(m Machine) bool {
	at := o.renewalTime(m)
	return !at.IsZero() && !o.Now.Before(at)
}

// renewalGate says that rollout.before is not being followed, because the rollout would never end.
func (o *Observation) renewalGate() *ShutGate {
	m, ok := find(o.Machines, func(m Machine) bool { return !m.Deleting && o.dueAtBirth(m) })
	if !ok {
		return nil
	}
	return &ShutGate{
		Reason: v1alpha1.DueAtBirthReason,
		Pending: fmt.Sprintf("spec.rollout.before.certificatesExpiryDays is %d, so Machine %s was due for replacement as soon as it was created",
			o.RenewBefore/day, m.Name),
		Message: fmt.Sprintf("Its successor would be too, so it stays until %s: "+
			"set certificatesExpiryDays below the %d days that its certificates last",
			utc(o.renewalTime(m)), m.CertificatesExpire.Sub(certified(m)).Round(day)/day),
	}
}

// ExpiryWarning is the news that certificates near their end. The zero value is none.
type ExpiryWarning struct {
	// Reason is a reason of the CertificatesExpiring condition.
	Reason, Message string
}

// ExpiryWarning is the first of the ExpiryWarnings.
func (o *Observation) ExpiryWarning() ExpiryWarning {
	return append(o.ExpiryWarnings(), ExpiryWarning{})[0]
}

// ExpiryWarnings names the Machines in the last fifth of their certificates' life, and the authorities in the last tenth of theirs,
// in the order in which they expire. With kubeadm's defaults that is 73 days and a year before the end.
func (o *Observation) ExpiryWarnings() (warnings []ExpiryWarning) {
	ends := map[ExpiryWarning]time.Time{}
	consider := func(expires time.Time, notice time.Duration, reason, message string) {
		if !expires.IsZero() && !o.Now.Before(expires.Add(-notice)) {
			warning := ExpiryWarning{Reason: reason, Message: message}
			warnings, ends[warning] = append(warnings, warning), expires
		}
	}
	for _, m := range filter(o.Machines, func(m Machine) bool { return !m.Deleting }) {
		wayOut := "nothing renews them, so set spec.rollout.before.certificatesExpiryDays, or run kubectl keelson restart"
		if at := o.renewalTime(m); !at.IsZero() {
			wayOut = "it is due for replacement from " + utc(at)
		}
		consider(m.CertificatesExpire, o.certificateLife(m)/5, v1alpha1.MachineCertificatesExpireReason,
			fmt.Sprintf("The certificates of Machine %s last until %s: %s", m.Name, utc(m.CertificatesExpire), wayOut))
	}
	for _, a := range o.Certificates.Authorities {
		consider(a.Expires, a.Expires.Sub(a.Issued)/10, v1alpha1.AuthorityExpiresReason, fmt.Sprintf(
			"The certificate authority in Secret %s lasts until %s: "+
				"sign it anew with the same key, put that in the Secret, and run kubectl keelson restart",
			a.Secret, utc(a.Expires)))
	}
	slices.SortStableFunc(warnings, func(a, b ExpiryWarning) int { return ends[a].Compare(ends[b]) })
	return warnings
}
