package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
)

const heartbeatEvery = time.Second

// heartbeats makes every activity report that its worker lives, which is also how it learns of a cancel.
type heartbeats struct {
	interceptor.WorkerInterceptorBase
}

func (*heartbeats) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &heartbeating{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

type heartbeating struct {
	interceptor.ActivityInboundInterceptorBase
}

func (h *heartbeating) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for tick := time.Tick(heartbeatEvery / 2); ; {
			select {
			case <-tick:
				activity.RecordHeartbeat(ctx)
			case <-done:
				return
			}
		}
	}()
	return h.Next.ExecuteActivity(ctx, in)
}
