// Package authority judges the Secrets that hold a cluster's certificate authorities and its service-account key.
package authority

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/cluster-api/util/secret"
)

// Purposes are those of the Secrets that hold a certificate authority.
var Purposes = []secret.Purpose{secret.ClusterCA, secret.EtcdCA, secret.FrontProxyCA}

// Validity returns the life of the first certificate in a PEM bundle. Both times are zero if there is none.
func Validity(bundle []byte) (from, until time.Time) {
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return from, until
	}
	return certificates[0].NotBefore, certificates[0].NotAfter
}

// OwnsKey reports whether a private key is the certificate's. An authority whose key is kept elsewhere has none to compare.
func OwnsKey(certificate, key []byte) bool {
	_, err := tls.X509KeyPair(certificate, key)
	return len(key) == 0 || err == nil
}

// InBundle looks for a certificate's key in a PEM bundle, since a renewed authority keeps its key and changes its certificate.
func InBundle(certificate, bundle []byte) bool {
	ours, _ := cert.ParseCertsPEM(certificate) // What does not parse matches nothing.
	theirs, _ := cert.ParseCertsPEM(bundle)
	return len(ours) > 0 && slices.ContainsFunc(theirs, func(other *x509.Certificate) bool {
		return bytes.Equal(other.RawSubjectPublicKeyInfo, ours[0].RawSubjectPublicKeyInfo)
	})
}

// InKeySet looks for a PEM public key in a JSON Web Key Set, in which Kubernetes names each key by the hash of its DER form.
func InKeySet(publicKey, keySet []byte) bool {
	keys, err := keyutil.ParsePublicKeysPEM(publicKey)
	if err != nil {
		return false
	}
	der, err := x509.MarshalPKIXPublicKey(keys[0])
	hash := sha256.Sum256(der)
	return err == nil && bytes.Contains(keySet, []byte(base64.RawURLEncoding.EncodeToString(hash[:])))
}
