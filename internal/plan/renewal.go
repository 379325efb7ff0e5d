package plan

import (
	"fmt"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

const day = 24 * time.Hour

// dueAtBirth reports whether rollout.before asked for a Machine's replacement as soon as the Machine existed. Its
// successor would be no better. kubeadm makes the certificates some time after the Machine is created, so where
// the spec asks for no more validity than rollout.before takes off, the Machine's first day counts as its birth.
func (o *Observation) dueAtBirth(m Machine) bool {
	if o.RenewBefore == 0 || m.CertificatesExpire.IsZero() {
		return false
	}
	birth := m.Created
	if o.RenewBefore >= o.Admitted.CertificateValidity {
		birth = birth.Add(day)
	}
	return !m.CertificatesExpire.Add(-o.RenewBefore).After(birth)
}

// renewalTime returns when a Machine is replaced for its certificates. Zero is never.
func (o *Observation) renewalTime(m Machine) time.Time {
	switch {
	case o.RenewBefore == 0 || m.CertificatesExpire.IsZero():
		return time.Time{}
	case o.dueAtBirth(m):
		// A bad setting must not let the certificates expire either, so they are renewed in the last tenth of their life.
		return m.CertificatesExpire.Add(-m.CertificatesExpire.Sub(m.Created) / 10)
	}
	return m.CertificatesExpire.Add(-o.RenewBefore)
}

func (o *Observation) certificatesExpiring(m Machine) bool {
	at := o.renewalTime(m)
	return !at.IsZero() && !o.Now.Before(at)
}

// renewalHold says that rollout.before is not being followed, because the rollout would never end.
func (o *Observation) renewalHold() *Hold {
	m, ok := find(o.Machines, func(m Machine) bool { return !m.Deleting && o.dueAtBirth(m) })
	if !ok {
		return nil
	}
	return &Hold{
		Reason:  v1alpha1.DueAtBirthReason,
		Pending: fmt.Sprintf("spec.rollout.before.certificatesExpiryDays is %d, so Machine %s was due for replacement as soon as it was created", o.RenewBefore/day, m.Name),
		Message: fmt.Sprintf("Its successor would be too, so it stays until %s: set certificatesExpiryDays below the %d days that its certificates last",
			utc(o.renewalTime(m)), m.CertificatesExpire.Sub(m.Created).Round(day)/day),
	}
}
