package gtid_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardwright/shardwright/internal/gtid"
)

const (
	first  = "11111111-1111-1111-1111-111111111111"
	second = "22222222-2222-2222-2222-222222222222"
)

var transactions = rapid.SliceOfDistinct(rapid.Custom(func(t *rapid.T) string {
	source := rapid.SampledFrom([]string{first, second, second + ":tag"}).Draw(t, "source")
	return fmt.Sprintf("%s:%d", source, rapid.IntRange(1, 12).Draw(t, "number"))
}), rapid.ID)

func parse(t require.TestingT, texts ...string) gtid.Set {
	set, err := gtid.Parse(texts...)
	require.NoError(t, err)
	return set
}

func TestSetsBehaveLikeListsOfTransactions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := transactions.Draw(t, "a"), transactions.Draw(t, "b")
		rest := slices.DeleteFunc(slices.Clone(a), func(id string) bool { return slices.Contains(b, id) })

		got := parse(t, a...).Minus(parse(t, b...))

		require.Equal(t, parse(t, rest...).String(), got.String())
		require.Equal(t, got.String(), parse(t, got.String()).String())
		require.EqualValues(t, len(rest), got.Count())
		require.Equal(t, len(rest) == 0, parse(t, b...).Contains(parse(t, a...)))
	})
}

func TestReadsSetsAsTheServerPrintsThem(t *testing.T) {
	set := parse(t, first+":1-5:7,\n"+second+":1-2", "")

	require.EqualValues(t, 8, set.Count())
	require.Equal(t, second+":1-2", set.Without(first).String())
	require.True(t, parse(t, "").Empty())
}
