package activities

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/store"
)

// Types of the errors that workflows tell apart. Any other error is tried again.
const (
	// TypeNotReady is a wait, not a fault.
	TypeNotReady = "NotReady"
	// TypeSuperseded means that the work has passed to a newer run.
	TypeSuperseded = "Superseded"
	// TypeBlocked needs something of the user.
	TypeBlocked = "Blocked"
	// TypeRefused will not get better by trying again.
	TypeRefused = "Refused"
)

// TypeOf returns the type of the first classified error in err's chain.
func TypeOf(err error) string {
	if classified, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return classified.Type()
	}
	return ""
}

// MessageOf returns what err says, without the wrapping that Temporal adds.
func MessageOf(err error) string {
	if classified, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return classified.Message()
	}
	return err.Error()
}

func notReady(format string, args ...any) error {
	return temporal.NewApplicationErrorWithOptions(fmt.Sprintf(format, args...), TypeNotReady,
		temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
}

func final(kind, format string, args ...any) error {
	return temporal.NewNonRetryableApplicationError(fmt.Sprintf(format, args...), kind, nil)
}

// classify puts the class outermost, which is the only place where Temporal looks for it.
func classify(err error) error {
	if classified, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return classified
	}
	_, apart := errors.AsType[*metadb.ColocationError](err)
	switch {
	case errors.Is(err, kube.ErrGone), errors.Is(err, metadb.ErrStaleEpoch), errors.Is(err, store.ErrOvertaken):
		return final(TypeSuperseded, "%s", err)
	case apart:
		return final(TypeBlocked, "spec.storage.colocate: %s", err)
	case errors.Is(err, kube.ErrNameTaken), apierrors.IsInvalid(err):
		return final(TypeRefused, "%s", err)
	}
	return err
}
