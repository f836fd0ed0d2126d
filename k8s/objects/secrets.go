package objects

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/pki"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

const (
	// AdminUser is the name of the admin account.
	AdminUser = "admin"
	// KeyUsername and KeyPassword are keys of the admin Secret.
	KeyUsername, KeyPassword = "username", "password"
	// AnnotationRenewAt on the TLS Secret is when its certificate is due, in RFC 3339.
	AnnotationRenewAt = "shardwright.dev/renew-at"
	// AnnotationMetadataStore on the CA Secret names the store in which the
	// metadata database was created. From then on, volumes may hold data.
	AnnotationMetadataStore = "shardwright.dev/metadata-store"
)

// AdminSecret holds the admin account and where to use it.
func AdminSecret(cluster *api.SQLCluster, password string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: retained(cluster, api.AdminSecret(cluster.Name)), Data: map[string][]byte{
		KeyUsername: []byte(AdminUser),
		KeyPassword: []byte(password),
		"host":      []byte(cluster.Name + "." + cluster.Namespace + ".svc"),
		"port":      []byte(strconv.Itoa(sqlPort)),
	}}
}

// CASecret holds the keys from which the TLS Secret can be made again.
func CASecret(cluster *api.SQLCluster, authority pki.KeyPair, loginKey []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: retained(cluster, api.CASecret(cluster.Name)),
		Data:       pki.Files{CA: authority.Cert, Pair: authority, LoginKey: loginKey}.Data(),
	}
}

// TLSSecret is what the cluster's pods mount.
func TLSSecret(cluster *api.SQLCluster, files pki.Files, renewAt time.Time) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: retained(cluster, api.TLSSecret(cluster.Name)), Data: files.Data()}
	secret.Annotations = map[string]string{AnnotationRenewAt: renewAt.UTC().Format(time.RFC3339)}
	return secret
}

// RenewAt reads AnnotationRenewAt. Without it, the certificate is due.
func RenewAt(annotations map[string]string) time.Time {
	at, _ := time.Parse(time.RFC3339, annotations[AnnotationRenewAt])
	return at
}

// Hosts are the names under which clients can verify the cluster's certificate.
func Hosts(cluster *api.SQLCluster) []string {
	qualified := cluster.Name + "." + cluster.Namespace
	return []string{cluster.Name, qualified, qualified + ".svc", qualified + ".svc.cluster.local"}
}

// PasswordSecrets are where the passwords are: the admin's, then each account's.
func PasswordSecrets(cluster string, spec api.SQLClusterSpec) []api.SecretKey {
	keys := []api.SecretKey{{Name: api.AdminSecret(cluster), Key: KeyPassword}}
	for _, account := range spec.Accounts {
		keys = append(keys, account.PasswordSecret)
	}
	return keys
}
