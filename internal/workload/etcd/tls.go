package etcd

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/cluster-api/util/certs"
)

// clientConfig makes a client certificate that lives only in memory. Its errors never quote the CA.
func clientConfig(ca *certs.KeyPair) (*tls.Config, error) {
	issuer, certErr := certs.DecodeCertPEM(ca.Cert)
	signer, keyErr := certs.DecodePrivateKeyPEM(ca.Key)
	if certErr != nil || keyErr != nil || issuer == nil || signer == nil {
		return nil, errors.New("the etcd CA's Secret lacks a PEM certificate in tls.crt or its key in tls.key: restore it")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making an etcd client key: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		// Clusters with etcd authentication turned on already grant this name.
		Subject:     pkix.Name{CommonName: "cluster-api.x-k8s.io"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    issuer.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, issuer, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("signing an etcd client certificate: %w", err)
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		// A member is dialed by its Pod's name, which its certificate does not carry, so only the chain is checked.
		InsecureSkipVerify: true, //nolint:gosec // See VerifyConnection.
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates {
				options.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		},
	}, nil
}
