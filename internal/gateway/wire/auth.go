package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

// The authentication plugins that the gateway speaks. Clients always use the first.
const (
	CachingSHA2    = "caching_sha2_password"
	NativePassword = "mysql_native_password"
)

// The steps of caching_sha2_password.
const (
	AuthRequestKey = 2
	AuthFastOK     = 3
	AuthFull       = 4
)

// NonceSize is the size of the challenge in a greeting.
const NonceSize = 20

// NewNonce returns a challenge. It is text, because some clients read it up to a NUL.
func NewNonce() []byte { return []byte(rand.Text()[:NonceSize]) }

// Proof answers a challenge without revealing the password.
func Proof(plugin, password string, nonce []byte) []byte {
	if password == "" {
		return nil
	}
	if plugin == NativePassword {
		once := sha1.Sum([]byte(password))
		twice := sha1.Sum(once[:])
		mask := sha1.Sum(append(bytes.Clone(nonce), twice[:]...))
		subtle.XORBytes(once[:], once[:], mask[:])
		return once[:]
	}
	once := sha256.Sum256([]byte(password))
	twice := sha256.Sum256(once[:])
	mask := sha256.Sum256(append(twice[:], nonce...))
	subtle.XORBytes(once[:], once[:], mask[:])
	return once[:]
}

func mask(data, nonce []byte) []byte {
	for i := range data {
		data[i] ^= nonce[i%len(nonce)]
	}
	return data
}

// EncodePublicKey returns the PEM form in which clients expect the key.
func EncodePublicKey(key *rsa.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

// EncryptPassword protects a password on a connection without TLS.
func EncryptPassword(password string, nonce, publicKey []byte) ([]byte, error) {
	block, _ := pem.Decode(publicKey)
	if block == nil || len(nonce) == 0 {
		return nil, ErrMalformed
	}
	parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("the server's public key is not an RSA key")
	}
	return rsa.EncryptOAEP(sha1.New(), rand.Reader, key, mask(append([]byte(password), 0), nonce), nil)
}

// DecryptPassword undoes EncryptPassword.
func DecryptPassword(encrypted, nonce []byte, key *rsa.PrivateKey) (string, error) {
	masked, err := rsa.DecryptOAEP(sha1.New(), nil, key, encrypted, nil)
	return string(bytes.TrimSuffix(mask(masked, nonce), []byte{0})), err
}
