package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	temporal "go.temporal.io/sdk/client"

	"github.com/shardwright/shardwright/activities"
	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/workflows"
)

const (
	// If a workflow has not claimed its epoch by then, the monitor runs the procedure itself.
	// A switchover claims only after its preflight, and nobody waits meanwhile.
	failoverPatience   = 400 * time.Millisecond
	switchoverPatience = 3 * time.Second
	promotionTimeout   = 30 * time.Second

	// After flapLimit failovers in flapWindow, the next waits flapPause: time for a primary to come back by itself.
	flapLimit, flapWindow, flapPause = 3, time.Minute, 10 * time.Second
)

// promote starts the remedy of a diagnosis or, if there is none, what a person has asked for.
func (g *guard) promote(ctx context.Context, seen *sight) {
	d, epoch := seen.diagnosis, seen.view.Epoch
	if d.Remedy == "" {
		g.answerRequest(ctx, seen)
		return
	}
	if d.Remedy == store.Failover && g.flapping() || d.Remedy != store.Failover && seen.partial {
		return
	}
	g.abandon(&g.promotion)
	in := activities.Promotion{Cluster: g.cluster, Store: g.ref, Cause: d.Cause, Switch: d.Switch}
	in.Epoch = epoch
	handle := store.Store{Ledger: kube.Ledger{Client: g.Activities.Kube, Store: g.ref}, Agents: g.agents.Load()}
	backoff := time.Second / 4
	if d.Remedy == store.Switchover && !d.Switch.EndBlockers {
		// Each try may hold the clients, and a cordon is in no hurry.
		backoff = 10 * time.Second
	}
	launched := g.launch(ctx, &g.promotion, d.Remedy, backoff, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, promotionTimeout)
		defer cancel()
		defer g.awaitCache(ctx)
		switch d.Remedy {
		case store.Found:
			_, err = handle.Found(ctx, epoch)
		case store.Adopt:
			err = handle.Adopt(ctx)
		case store.Reaffirm:
			_, err = handle.Reaffirm(ctx, epoch, func(term *agentapi.Term) {
				if d.Base != "" {
					term.Base = d.Base
				}
			})
		default:
			err = g.runPromotion(ctx, d.Remedy, in)
		}
		return err
	})
	if launched && d.Remedy == store.Failover {
		g.failovers = append(g.failovers, time.Now())
	}
}

func (g *guard) flapping() bool {
	g.failovers = slices.DeleteFunc(g.failovers, func(at time.Time) bool { return time.Since(at) > flapWindow })
	return len(g.failovers) >= flapLimit && time.Since(g.failovers[len(g.failovers)-1]) < flapPause
}

// awaitCache keeps the next diagnosis from acting again on the record as it was before a promotion.
func (g *guard) awaitCache(ctx context.Context) {
	var live, cached api.SQLStore
	if kube.Get(ctx, g.Activities.Kube, g.ref, &live) != nil {
		return
	}
	for ctx.Err() == nil && kube.Get(ctx, g.cache, g.ref, &cached) == nil &&
		(cached.Status.Epoch < live.Status.Epoch || kube.RecordOf(&cached).Term.Epoch < kube.RecordOf(&live).Term.Epoch) {
		sleep(ctx, 5*time.Millisecond)
	}
}

// runPromotion has Temporal run a failover or switchover, and runs the same
// activity here if Temporal is slow to. Only one of the two can claim the epoch.
func (g *guard) runPromotion(ctx context.Context, remedy store.Remedy, in activities.Promotion) error {
	activity, patience := g.Activities.FailOver, failoverPatience
	if remedy == store.Switchover {
		activity, patience = g.Activities.SwitchOver, switchoverPatience
	}
	started, ended := make(chan error, 1), make(chan error, 1)
	go func() {
		start, cancel := context.WithTimeout(ctx, min(patience, time.Second))
		defer cancel()
		run, err := g.Temporal.ExecuteWorkflow(start, temporal.StartWorkflowOptions{
			ID: workflows.ID(strings.ToLower(string(remedy)), g.ref.Namespace, g.ref.Name), TaskQueue: workflows.FailoverQueue,
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
			WorkflowExecutionTimeout: promotionTimeout, WorkflowTaskTimeout: workflowTaskTimeout,
			StaticSummary: fmt.Sprintf("%s/%s: %s", g.ref.Namespace, g.ref.Name, in.Cause),
		}, string(remedy), in)
		if err != nil {
			started <- err
			return
		}
		ended <- run.Get(ctx, nil)
	}()

	cause := errors.New("no worker took it in time")
	select {
	case err := <-ended:
		return err
	case cause = <-started:
		ended = nil
	case <-time.After(patience):
	}
	var cached api.SQLStore
	if kube.Get(ctx, g.cache, g.ref, &cached) != nil || cached.Status.Epoch == in.Epoch {
		slog.Warn("running without Temporal", "store", g.ref.Key(), "work", remedy, "cause", cause)
		if _, err := activity(ctx, in); ended == nil || activities.TypeOf(err) != activities.TypeSuperseded {
			return err
		}
	}
	// The workflow has the epoch. If it dies now, the claim expires and Diagnose takes it from there.
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if kube.Get(ctx, g.cache, g.ref, &cached) == nil && kube.RecordOf(&cached).Term.Epoch > in.Epoch && remedy == store.Failover {
				return nil
			}
		}
	}
}

// answerRequest carries out a promotion that a person has put on the store, once.
func (g *guard) answerRequest(ctx context.Context, seen *sight) {
	var request api.PromotionRequest
	text := seen.store.Annotations[api.AnnotationRequest]
	unreadable := json.Unmarshal([]byte(text), &request)
	if done := seen.store.Status.Request; text == "" || seen.partial || done != nil && done.ID == request.ID {
		return
	}
	remedy := store.Switchover
	in := activities.Promotion{Cluster: g.cluster, Store: g.ref, Cause: "requested", Switch: store.Switch{Epoch: request.Epoch}}
	if request.AcceptDataLoss {
		remedy, in.Cause, in.AcceptDataLoss = store.Failover, "forced, accepting the loss of acknowledged writes", true
	}
	if request.Member != "" {
		in.To = []string{request.Member}
	}
	g.launch(ctx, &g.promotion, remedy, time.Second, func(ctx context.Context) error {
		promotion, cancel := context.WithTimeout(ctx, promotionTimeout)
		defer cancel()
		result := &api.RequestResult{ID: request.ID}
		switch {
		case unreadable != nil:
			result.Error = "the request cannot be read: " + unreadable.Error()
		case request.Epoch != seen.view.Epoch:
			result.Error = fmt.Sprintf("the store has moved from epoch %d to %d meanwhile", request.Epoch, seen.view.Epoch)
		default:
			if err := g.runPromotion(promotion, remedy, in); err != nil {
				result.Error = activities.MessageOf(err)
			}
		}
		_, err := kube.UpdateStatus(ctx, g.Activities.Kube, g.ref, func(s *api.SQLStore) error {
			if s.Status.Request == nil || s.Status.Request.ID != request.ID {
				s.Status.Request = result
			}
			return nil
		})
		// Until the cache has the answer, the request would look new.
		for cached := new(api.SQLStore); err == nil && promotion.Err() == nil; sleep(promotion, 5*time.Millisecond) {
			if kube.Get(ctx, g.cache, g.ref, cached) != nil || cached.Status.Request != nil && cached.Status.Request.ID == request.ID {
				break
			}
		}
		return err
	})
}
