package metadb

import (
	"flag"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The cases are the same in every run, unless -rapid.seed picks others.
var _ = flag.Set("rapid.seed", "1")

var pattern = rapid.StringOfN(rapid.RuneFrom([]rune("aé*?")), 0, 3, -1)

// names returns every name of up to n characters that the patterns can tell apart.
func names(n int) []string {
	if n == 0 {
		return []string{""}
	}
	all := []string{""}
	for _, rest := range names(n - 1) {
		all = append(all, "a"+rest, "é"+rest)
	}
	return all
}

func TestPatternsMatchAndOverlapAsGlobsDo(t *testing.T) {
	candidates := names(6)
	rapid.Check(t, func(t *rapid.T) {
		a, b := pattern.Draw(t, "a"), pattern.Draw(t, "b")
		shared := false
		for _, name := range candidates {
			ascii := strings.NewReplacer("é", "e")
			want, err := path.Match(ascii.Replace(a), ascii.Replace(name))
			require.NoError(t, err)
			require.Equal(t, want, match(a, name), name)
			shared = shared || want && match(b, name)
		}
		require.Equal(t, shared, overlap([]rune(a), []rune(b)))
	})
}

func TestValidationNamesTheEntryAndTheCause(t *testing.T) {
	shop := Group{Name: "shop", Databases: []string{"shop_*"}}
	require.NoError(t, ValidateGroups([]Group{shop, {Name: "blog", Databases: []string{"blog", "shop"}}}))
	for want, group := range map[string]Group{
		`"*_eu" can match the same database as "shop_*"`: {Name: "eu", Databases: []string{"*_eu"}},
		"used twice":            {Name: "shop", Databases: []string{"x"}},
		"lists no database":     {Name: "x"},
		"belongs to the system": {Name: "x", Databases: []string{"mysql"}},
	} {
		err := ValidateGroups([]Group{shop, group})
		assert.ErrorContains(t, err, "colocate[1]")
		assert.ErrorContains(t, err, want)
	}

	grant := func(database, privilege string) []Grant { return []Grant{{database, []string{privilege}}} }
	app := Account{Name: "app", Grants: grant("*", "select")}
	require.NoError(t, ValidateAccounts([]Account{app}))
	for want, account := range map[string]Account{
		"used twice":                 app,
		"reserved":                   {Name: "Shardwright_x"},
		"1 to 32":                    {},
		`"SUPER" is not a privilege`: {Name: "x", Grants: grant("a", "SUPER")},
		"belongs to the system":      {Name: "x", Grants: grant("shardwright", "ALL")},
		"patterns":                   {Name: "x", Grants: grant("shop_%", "ALL")},
	} {
		err := ValidateAccounts([]Account{app, account})
		assert.ErrorContains(t, err, "accounts[1]")
		assert.ErrorContains(t, err, want)
	}
}
