package pki

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// reloadEvery bounds how often a handshake looks for a renewed certificate.
const reloadEvery = time.Second

// Files is the content of a TLS folder or Secret.
type Files struct {
	CA       []byte
	Pair     KeyPair
	LoginKey []byte
}

// NewFiles issues everything that a cluster's pods mount.
func NewFiles(authority KeyPair, hosts ...string) (Files, error) {
	pair, err := Issue(authority, hosts...)
	if err != nil {
		return Files{}, err
	}
	loginKey, err := NewLoginKey()
	return Files{CA: authority.Cert, Pair: pair, LoginKey: loginKey}, err
}

// FilesFrom reads the data of a Secret.
func FilesFrom(data map[string][]byte) Files {
	return Files{CA: data[CAFile], Pair: KeyPair{Cert: data[CertFile], Key: data[KeyFile]}, LoginKey: data[LoginKeyFile]}
}

// Data returns each file by its name.
func (f Files) Data() map[string][]byte {
	return map[string][]byte{CAFile: f.CA, CertFile: f.Pair.Cert, KeyFile: f.Pair.Key, LoginKeyFile: f.LoginKey}
}

// Identity is what a process shows and trusts inside one cluster.
type Identity struct {
	roots    *x509.CertPool
	loginKey *rsa.PrivateKey
	dir      string

	mu     sync.Mutex
	cert   *tls.Certificate
	readAt time.Time
}

// New parses files into an identity that never changes.
func New(files Files) (*Identity, error) {
	id := &Identity{roots: x509.NewCertPool()}
	if !id.roots.AppendCertsFromPEM(files.CA) {
		return nil, errors.New(CAFile + " holds no certificate")
	}
	cert, err := tls.X509KeyPair(files.Pair.Cert, files.Pair.Key)
	if err != nil {
		return nil, fmt.Errorf("read %s and %s: %w", CertFile, KeyFile, err)
	}
	id.cert = &cert
	block, _ := pem.Decode(files.LoginKey)
	if block == nil {
		return nil, errors.New(LoginKeyFile + " holds no key")
	}
	if id.loginKey, err = x509.ParsePKCS1PrivateKey(block.Bytes); err != nil {
		return nil, fmt.Errorf("read %s: %w", LoginKeyFile, err)
	}
	return id, nil
}

// Load reads a TLS folder, and follows renewals of the certificate in it.
func Load(dir string) (*Identity, error) {
	data := Files{}.Data()
	for name := range data {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, fmt.Errorf("read TLS folder: %w", err)
		}
		data[name] = content
	}
	id, err := New(FilesFrom(data))
	if err != nil {
		return nil, err
	}
	id.dir, id.readAt = dir, time.Now()
	return id, nil
}

// Certificate returns the current certificate.
func (id *Identity) Certificate() *tls.Certificate {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.dir != "" && time.Since(id.readAt) > reloadEvery {
		id.readAt = time.Now()
		cert, err := tls.LoadX509KeyPair(filepath.Join(id.dir, CertFile), filepath.Join(id.dir, KeyFile))
		if err != nil {
			slog.Warn("keeping the previous certificate", "error", err)
		} else {
			id.cert = &cert
		}
	}
	return id.cert
}

// LoginKey is the RSA key that all gateways of the cluster share.
func (id *Identity) LoginKey() *rsa.PrivateKey { return id.loginKey }

// AnonymousTLS verifies a server of this cluster and presents no certificate.
// Sessions of SQL clients use it, so that they cannot log in as a system account.
func (id *Identity) AnonymousTLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: id.roots, ServerName: internalName}
}

// ClientTLS verifies a server of this cluster and presents the cluster's certificate.
func (id *Identity) ClientTLS() *tls.Config {
	config := id.AnonymousTLS()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.Certificate(), nil }
	return config
}

// PublicTLS serves clients that have no certificate.
func (id *Identity) PublicTLS() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.Certificate(), nil },
	}
}

// ServerTLS serves only holders of this cluster's certificate.
func (id *Identity) ServerTLS() *tls.Config {
	config := id.PublicTLS()
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, id.roots
	return config
}
