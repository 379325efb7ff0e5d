package plan

import (
	"strings"
	"time"
)

// authorities makes the CAs that the owner has not supplied, but only while no Machine can have seen one.
type authorities struct{ base }

// CreateCertificates makes the missing certificate authorities.
type CreateCertificates struct{}

func (CreateCertificates) assume(o *Observation) { o.Certificates = Certificates{} }

func (o authorities) step() Step {
	c := o.Certificates
	if !c.Wanted || !c.Generable || c.Problem != "" || o.Initialized() || len(o.Machines)+o.Orphans > 0 {
		return nil
	}
	return do(CreateCertificates{}, Initializing, "Creating the cluster's certificate authorities")
}

// Certificates is what is known of the Secrets with the cluster's certificate authorities.
type Certificates struct {
	// Wanted is true once the Cluster's infrastructure exists.
	Wanted bool
	// Missing names the Secrets that a new Machine would need and that do not exist.
	Missing []string
	// Wrong names those that hold something other than what the running cluster trusts.
	Wrong []string
	// Generable is true if Keelson could make some of the missing ones. Those of external etcd are the owner's to supply.
	Generable bool
	// Problem says why the Secrets could not be read.
	Problem     string
	Authorities []Authority
}

// Authority is the life of one certificate authority. Its times are zero if the Secret holds no certificate.
type Authority struct {
	Secret          string
	Issued, Expires time.Time
}

// DescribeWrongAuthority says what is wrong with one of Certificates.Wrong, and the way out.
func DescribeWrongAuthority(secret string) string {
	return "Secret " + secret + " is not the one that the cluster uses, so a new Machine would not work: " +
		"restore it from a backup, or from /etc/kubernetes/pki of a running Machine"
}

// lacksCertificates returns the wait for the Secrets without which no new Machine works, or nil.
func (o *Observation) lacksCertificates() *Wait {
	switch c := o.Certificates; {
	case c.Problem != "":
		return poll(WaitingForCertificates, "No Machine can be created: %s", c.Problem)
	case len(c.Missing) > 0:
		return poll(WaitingForCertificates, "Waiting for Secret %s: a certificate authority in use is never made anew, so restore it",
			strings.Join(c.Missing, ", "))
	case len(c.Wrong) > 0:
		return poll(WaitingForCertificates, "%s", DescribeWrongAuthority(c.Wrong[0]))
	}
	return nil
}
