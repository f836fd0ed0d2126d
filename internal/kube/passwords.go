package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/metadb"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// SecretError means that a Secret is missing or holds something unusable. It never quotes the content.
type SecretError struct{ Name, Cause string }

func (e *SecretError) Error() string { return "Secret " + e.Name + " " + e.Cause }

// Password reads one password, and returns the Secret's version with it.
func Password(ctx context.Context, c client.Reader, cluster *api.SQLCluster, key api.SecretKey) (password, version string, err error) {
	secret, err := Find[corev1.Secret](ctx, c, cluster.Namespace, key.Name)
	if err != nil {
		return "", "", fmt.Errorf("read Secret %s: %w", key.Name, err)
	}
	if secret == nil {
		return "", "", &SecretError{key.Name, "is missing"}
	}
	content, found := secret.Data[key.Key]
	user, named := secret.Data[objects.KeyUsername]
	switch invalid := metadb.ValidatePassword(string(content)); {
	case !found:
		err = &SecretError{key.Name, "has no key " + key.Key}
	case invalid != nil:
		err = &SecretError{key.Name, fmt.Sprintf("has an unusable %s: %s", key.Key, invalid)}
	case key.Name == api.AdminSecret(cluster.Name) && named && string(user) != objects.AdminUser:
		err = &SecretError{key.Name, "must have the username " + objects.AdminUser}
	}
	return string(content), secret.ResourceVersion, err
}
