package activities

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/pki"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// EnsureSecrets makes the CA and the admin password of a cluster that has no
// data yet, and issues the certificate whenever it is missing or due.
func (a *Activities) EnsureSecrets(ctx context.Context, in Step) error {
	return a.step(ctx, in, func(cluster *api.SQLCluster) error {
		claims, err := kube.Claims(ctx, a.Kube, cluster.Namespace, kube.OfCluster(cluster.Name))
		if err != nil {
			return err
		}
		fresh := len(claims) == 0 && cluster.Status.Nodes == 0
		if err := a.ensureAdmin(ctx, cluster, fresh); err != nil {
			return err
		}
		ca, err := a.ensureCA(ctx, cluster, fresh)
		if err != nil || ca == nil {
			return err
		}
		return a.ensureCertificate(ctx, cluster, pki.FilesFrom(ca.Data))
	})
}

// ensureAdmin also completes a Secret in which the user has put only a password.
func (a *Activities) ensureAdmin(ctx context.Context, cluster *api.SQLCluster, fresh bool) error {
	want := objects.AdminSecret(cluster, rand.Text())
	live, err := kube.Find[corev1.Secret](ctx, a.Kube, cluster.Namespace, want.Name)
	switch {
	case err != nil || live == nil && !fresh:
		return err
	case live == nil:
		return a.Kube.Create(ctx, want)
	case !fresh:
		delete(want.Data, objects.KeyPassword)
	}
	return kube.Patch(ctx, a.Kube, live, func() {
		maps.Copy(want.Data, live.Data)
		live.Data = want.Data
	})
}

// ensureCA returns nil if the CA of a cluster with data is missing, which the watcher reports.
func (a *Activities) ensureCA(ctx context.Context, cluster *api.SQLCluster, fresh bool) (*corev1.Secret, error) {
	live, err := kube.Find[corev1.Secret](ctx, a.Kube, cluster.Namespace, api.CASecret(cluster.Name))
	switch {
	case err != nil || !fresh && live == nil:
		return nil, err
	case live != nil && live.Labels[api.LabelCluster] != cluster.Name:
		return nil, fmt.Errorf("the Secret %s %w", live.Name, kube.ErrNameTaken)
	case live != nil && fresh:
		// It was kept from a cluster whose volumes have since been deleted.
		return live, kube.Patch(ctx, a.Kube, live, func() { delete(live.Annotations, objects.AnnotationMetadataStore) })
	case live != nil:
		return live, nil
	}
	authority, err := pki.NewAuthority(cluster.Name)
	if err != nil {
		return nil, err
	}
	loginKey, err := pki.NewLoginKey()
	if err != nil {
		return nil, err
	}
	live = objects.CASecret(cluster, authority, loginKey)
	return live, a.Kube.Create(ctx, live)
}

func (a *Activities) ensureCertificate(ctx context.Context, cluster *api.SQLCluster, ca pki.Files) error {
	live, err := kube.Find[corev1.Secret](ctx, a.Kube, cluster.Namespace, api.TLSSecret(cluster.Name))
	switch {
	case err != nil:
		return err
	case live == nil:
	case live.Labels[api.LabelCluster] != cluster.Name:
		return fmt.Errorf("the Secret %s %w", live.Name, kube.ErrNameTaken)
	case time.Now().Before(objects.RenewAt(live.Annotations)) && string(live.Data[pki.CAFile]) == string(ca.CA):
		return nil
	}
	pair, err := pki.Issue(ca.Pair, objects.Hosts(cluster)...)
	if err != nil {
		return err
	}
	renewAt, err := pki.RenewAt(pair.Cert)
	if err != nil {
		return err
	}
	want := objects.TLSSecret(cluster, pki.Files{CA: ca.CA, Pair: pair, LoginKey: ca.LoginKey}, renewAt)
	if live == nil {
		return a.Kube.Create(ctx, want)
	}
	want.ResourceVersion = live.ResourceVersion
	return a.Kube.Update(ctx, want)
}

// metadataHome names the store in which the metadata database was created, if it ever was.
func (a *Activities) metadataHome(ctx context.Context, cluster *api.SQLCluster) (string, *corev1.Secret, error) {
	ca, err := kube.Find[corev1.Secret](ctx, a.Kube, cluster.Namespace, api.CASecret(cluster.Name))
	if err != nil {
		return "", nil, err
	}
	if ca == nil {
		return "", nil, notReady("the Secret %s is missing", api.CASecret(cluster.Name))
	}
	return ca.Annotations[objects.AnnotationMetadataStore], ca, nil
}
