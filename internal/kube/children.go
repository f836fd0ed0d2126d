package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// ErrNameTaken means that a child's name belongs to an object of someone else's.
var ErrNameTaken = errors.New("exists, and does not belong to this cluster")

// Blank returns an empty object with the kind and name of like.
func Blank(like client.Object) client.Object {
	blank := reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
	blank.SetNamespace(like.GetNamespace())
	blank.SetName(like.GetName())
	return blank
}

// Apply makes a child what want says, writing only if it is not, and returns it as stored.
func Apply[P client.Object](ctx context.Context, c client.Client, want P, generation int64) (P, error) {
	var live client.Object
	err := retry.RetryOnConflict(conflicts, func() error {
		live = Blank(want)
		err := c.Get(ctx, client.ObjectKeyFromObject(want), live)
		switch {
		case apierrors.IsNotFound(err):
			objects.Overwrite(live, want, generation)
			err = c.Create(ctx, live)
		case err != nil:
		case !ours(live, want):
			err = ErrNameTaken
		case live.GetDeletionTimestamp() != nil:
			err = errors.New("is still being deleted")
		case objects.Current(want, live):
			return nil
		default:
			objects.Overwrite(live, want, generation)
			err = c.Update(ctx, live)
		}
		if err != nil {
			return err
		}
		// An edit that slips in before this does not match the seal, and so is noticed too.
		return Patch(ctx, c, live, func() { objects.Seal(live) })
	})
	if err != nil {
		err = fmt.Errorf("%s %s: %w", Kind(want), want.GetName(), err)
	}
	return live.(P), err
}

func ours(live, want client.Object) bool {
	return live.GetLabels()[api.LabelCluster] == want.GetLabels()[api.LabelCluster] ||
		metav1.GetControllerOf(live) != nil && metav1.GetControllerOf(live).UID == metav1.GetControllerOf(want).UID
}
