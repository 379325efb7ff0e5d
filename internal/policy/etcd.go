package policy

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Etcd is what the EtcdPolicies ask for one cluster. The zero value is nothing.
type Etcd struct {
	// Snapshots is nil if none are wanted. SnapshotsBy names the policy that wants them.
	Snapshots   *v1alpha1.Snapshots
	SnapshotsBy string
	// Every is zero if there is no schedule.
	Every time.Duration
	// Defragment is the zero value for never.
	Defragment Defragment
	// Problem says why a policy that applies cannot be followed.
	Problem string
}

// Defragment has the thresholds that a member's database must both reach.
type Defragment struct {
	FreePercent, MinSize int64
}

// ParseEtcd reads one EtcdPolicy.
func ParseEtcd(object *v1alpha1.EtcdPolicy) (p Etcd, _ field.ErrorList) {
	spec := field.NewPath("spec")
	var in parser
	in.scope(object.Spec.ClusterSelector, object.Spec.NamespaceSelector)
	if snapshots := object.Spec.Snapshots; snapshots != nil {
		every := in.optionalDuration(snapshots.Every, time.Minute, spec.Child("snapshots", "every"))
		p = Etcd{Snapshots: snapshots, SnapshotsBy: object.Name, Every: every}
		in.store(snapshots.Store, spec.Child("snapshots", "store"))
	}
	if defragment := object.Spec.Defragment; defragment != nil {
		size, err := resource.ParseQuantity(defragment.MinSize)
		if err != nil || size.Sign() < 0 {
			in.refuse(spec.Child("defragment", "minSize"), defragment.MinSize, "is not a size; write one such as 100Mi")
		}
		p.Defragment = Defragment{FreePercent: int64(defragment.FreePercent), MinSize: size.Value()}
	}
	return p, in.errs
}

func (in *parser) store(store v1alpha1.Store, at *field.Path) {
	// The value is left out, since a URL may have a password in it.
	if u, err := url.Parse(store.Endpoint); err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" ||
		strings.TrimSuffix(store.Endpoint, "/") != u.Scheme+"://"+u.Host {
		in.refuse(at.Child("endpoint"), field.OmitValueType{},
			"must be a scheme and a host alone, such as https://s3.example.com; put the bucket in bucket, and any path in prefix")
	}
	if prefix := strings.Trim(store.Prefix, "/"); prefix != "" && path.Clean("/"+prefix) != "/"+prefix {
		in.refuse(at.Child("prefix"), store.Prefix, "has an empty, . or .. part; write a plain path such as fleet/etcd")
	}
	if store.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(store.CABundle)) {
		in.refuse(at.Child("caBundle"), field.OmitValueType{}, "has no certificate; paste the PEM text, not its base64")
	}
}

// EtcdFor picks, for snapshots and for defragmentation each, the first policy by name that selects a Cluster and asks for it.
// A selector that cannot be read selects every Cluster, so that the damage shows.
func EtcdFor(policies []v1alpha1.EtcdPolicy, subject Subject) (chosen Etcd) {
	byName := func(a, b v1alpha1.EtcdPolicy) int { return cmp.Compare(a.Name, b.Name) }
	for _, object := range slices.SortedFunc(slices.Values(policies), byName) {
		if !new(parser).scope(object.Spec.ClusterSelector, object.Spec.NamespaceSelector).Selects(subject) {
			continue
		}
		p, errs := ParseEtcd(&object)
		if chosen.Snapshots == nil && p.Snapshots != nil {
			chosen.Snapshots, chosen.SnapshotsBy, chosen.Every = p.Snapshots, p.SnapshotsBy, p.Every
			if len(errs) > 0 {
				chosen.Problem = fmt.Sprintf("EtcdPolicy %s must be corrected: %v", object.Name, errs[0])
			}
		}
		if len(errs) == 0 {
			chosen.Defragment = cmp.Or(chosen.Defragment, p.Defragment)
		}
	}
	return chosen
}
