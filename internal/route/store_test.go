package route

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func serving(member string, epoch int64, validFor time.Duration) claim {
	return claim{member: member, tenure: member, epoch: epoch, serving: true, validUntil: time.Since(clockStart) + validFor}
}

func lost(p *Primary) bool {
	select {
	case <-p.Lost():
		return true
	default:
		return false
	}
}

func TestAStalePrimaryIsNeverUsed(t *testing.T) {
	s := newStore("dn")
	s.observe(serving("old", 1, time.Hour))
	old := s.Peek()
	s.observe(serving("new", 2, time.Hour))
	s.observe(serving("old", 1, time.Hour))

	require.Equal(t, "new", s.Peek().Member)
	require.True(t, old.Replaced())
	require.True(t, lost(old))

	s.observe(serving("new", 2, -1))
	require.Nil(t, s.Peek(), "its lease has run out")
}

func TestAHoldDrainsRunningWorkAndPassesNewWorkToTheSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := context.Background()
		s := newStore("dn")
		hold := serving("old", 1, time.Hour)
		s.observe(hold)
		old, err := s.Enter(ctx)
		require.NoError(t, err)
		hold.held = true
		s.observe(hold)
		entered := make(chan *Primary)
		go func() {
			p, _ := s.Enter(ctx)
			entered <- p
		}()

		require.False(t, s.drain(ctx, time.Second))
		s.Leave()
		require.True(t, s.drain(ctx, time.Second))
		s.observe(serving("new", 2, time.Hour))

		require.Equal(t, "new", (<-entered).Member)
		require.False(t, lost(old), "a long read may finish there")
	})
}
