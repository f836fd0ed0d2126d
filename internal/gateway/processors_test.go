package gateway

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The cases are the same in every run, unless -rapid.seed picks others.
var _ = flag.Set("rapid.seed", "1")

func TestProcessorsSettleOnEnoughForASteadyLoad(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		most := rapid.IntRange(1, 64).Draw(t, "most")
		current, load := rapid.IntRange(1, most).Draw(t, "current"), rapid.Float64Range(0, 80).Draw(t, "load")
		step := func() int { return processors(current, most, min(load, float64(current))) }
		for range 8 {
			current = step()
		}
		require.Equal(t, current, step())
		require.True(t, current == most || float64(current) > load)
		require.True(t, current == 1 || float64(current) < 5*load)
	})
}
