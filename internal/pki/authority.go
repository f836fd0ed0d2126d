// Package pki issues and loads a cluster's certificates. Holding the cluster's
// certificate is what authenticates agents, gateways and the control plane.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// File names in a TLS folder, which are also the keys of its Secret.
const (
	CAFile       = "ca.crt"
	CertFile     = "tls.crt"
	KeyFile      = "tls.key"
	LoginKeyFile = "login.key"
)

// CommonName is the subject of the cluster's certificate. MySQL's system
// accounts require it.
const CommonName = "shardwright"

// internalName is verified in place of a host name, since members are dialled by pod address.
const internalName = "shardwright.internal"

const (
	authorityLifetime = 30 * 365 * 24 * time.Hour
	// Lifetime is how long an issued certificate is valid.
	Lifetime = 2 * 365 * 24 * time.Hour
	// clockSkew keeps a new certificate valid on a host whose clock is behind.
	clockSkew = time.Hour
)

// KeyPair is a certificate and its private key, both PEM.
type KeyPair struct{ Cert, Key []byte }

// NewAuthority creates the CA of one cluster.
func NewAuthority(cluster string) (KeyPair, error) {
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: cluster + " CA", Organization: []string{"Shardwright"}},
		NotAfter:              time.Now().Add(authorityLifetime),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	return sign(ca, nil)
}

// Issue creates the cluster's certificate, for servers and clients alike.
// hosts are the names under which SQL clients may verify it.
func Issue(authority KeyPair, hosts ...string) (KeyPair, error) {
	ca, err := tls.X509KeyPair(authority.Cert, authority.Key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("read CA: %w", err)
	}
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: CommonName},
		DNSNames:    append([]string{internalName}, hosts...),
		NotAfter:    time.Now().Add(Lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	return sign(leaf, &ca)
}

// sign gives template a new key. A nil issuer makes it self-signed.
func sign(template *x509.Certificate, issuer *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, fmt.Errorf("generate key: %w", err)
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return KeyPair{}, fmt.Errorf("sign certificate: %w", err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("encode key: %w", err)
	}
	return KeyPair{Cert: encode("CERTIFICATE", cert), Key: encode("EC PRIVATE KEY", der)}, nil
}

// NewLoginKey creates the RSA key with which clients that use no TLS encrypt their password.
func NewLoginKey() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("generate login key: %w", err)
	}
	return encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
}

// RenewAt is when a third of a PEM certificate's lifetime is left.
func RenewAt(certPEM []byte) (time.Time, error) {
	block, _ := pem.Decode(certPEM)
	if block == nil {
		return time.Time{}, errors.New("read certificate: not PEM")
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return time.Time{}, fmt.Errorf("read certificate: %w", err)
	}
	return cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore) / 3), nil
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
