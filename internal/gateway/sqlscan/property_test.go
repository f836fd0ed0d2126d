package sqlscan

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shardwright/shardwright/internal/mysql"
)

// The cases are the same in every run, unless -rapid.seed picks others.
var _ = flag.Set("rapid.seed", "1")

var anyMode = rapid.Custom(func(t *rapid.T) Mode {
	return Mode{Version: plain.Version, ANSIQuotes: rapid.Bool().Draw(t, "ansi"), NoBackslashEscapes: rapid.Bool().Draw(t, "raw")}
})

// awkward is text made of what could end a quote or a comment.
var awkward = rapid.StringOfN(rapid.RuneFrom([]rune("a1.`'\"\\;#-/*!@ \né")), 1, 12, -1)

func TestNamesAreFoundAmongAnyBlanksAndStrings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mode := anyMode.Draw(t, "mode")
		first, second := awkward.Draw(t, "first"), awkward.Draw(t, "second")
		words := []string{
			"SELECT", mode.Quote(awkward.Draw(t, "string") + " FROM decoy.t"), "FROM", mysql.QuoteName(first), ".", "t", "JOIN",
			"(", "SELECT", "x.c", "FROM", mysql.QuoteName(second), ".", "t", ")", "x",
		}
		var text string
		for _, word := range words {
			if word[0] >= 'A' && word[0] <= 'Z' && rapid.Bool().Draw(t, "lower") {
				word = strings.ToLower(word)
			}
			if rapid.Bool().Draw(t, "versioned") {
				word = "/*!50000 " + word + " */"
			}
			text += word + rapid.SampledFrom([]string{" ", "\n\t", "/* ' JOIN decoy.t; */", " -- `\n", "#\"\n", "/*!99999 , decoy.t */"}).Draw(t, "blank")
		}
		mode.Multi = true
		var stmt Statement
		_, rest := Scan(&stmt, text+"; DO 1", mode)
		require.Equal(t, "DO 1", rest)
		require.Equal(t, slices.Compact([]string{first, second}), stmt.Databases)
		require.False(t, stmt.UsesDefault)
	})
}

func TestQuoteSurvivesScanning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mode := anyMode.Draw(t, "mode")
		mode.Charset = rapid.SampledFrom([]Charset{UTF8, GBK, ShiftJIS}).Draw(t, "charset")
		source := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"'", `\`, `"`, "n", "\x95\\", "\x95\x95"})).Draw(t, "source"), "")
		require.Equal(t, source, scan("PREPARE s FROM "+mode.Quote(source), mode).Source)
	})
}

func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		"SELECT DATABASE(), @a := GET_LOCK('x', 1) FROM a.t, information_schema.tables WHERE table_schema IN (?, 'b'); USE `c`",
		"/*!50003 CREATE DEFINER=root@localhost TRIGGER g AFTER INSERT ON t FOR EACH ROW BEGIN DROP VIEW v; END */; SET sql_log_bin=0, @b=1e3",
		"SHOW DATABASES LIKE 'x'; SHOW FULL PROCESSLIST; SHOW FUNCTION STATUS WHERE Db = 'a'; KILL QUERY 1; HANDLER t OPEN",
		"ALTER USER 'u'@'%' IDENTIFIED BY 'p'; REVOKE ALL ON *.* FROM u; PREPARE s FROM @q; WITH c AS (TABLE t) DELETE FROM x USING c",
	} {
		f.Add(seed, byte(1))
	}
	f.Fuzz(func(t *testing.T, text string, bits byte) {
		mode := Mode{Version: plain.Version, Multi: bits&1 != 0, ANSIQuotes: bits&2 != 0, NoBackslashEscapes: bits&4 != 0, Charset: Charset(bits>>3) % (OtherCharset + 1)}
		Redact(text, mode)
		for text != "" {
			var stmt Statement
			first, rest := Scan(&stmt, text, mode)
			require.True(t, strings.HasPrefix(text, first))
			require.Less(t, len(rest), len(text))
			var edits []Edit
			for _, call := range stmt.Calls {
				edits = append(edits, Edit{Span: call.Span, With: stmt.Text[call.Start:call.End]})
			}
			for _, lookup := range stmt.Lookups {
				edits = append(edits, Edit{Span: lookup.Span, With: stmt.Text[lookup.Start:lookup.End]})
			}
			require.Equal(t, stmt.Text, Apply(stmt.Text, edits))
			text = rest
		}
	})
}

func BenchmarkScan(b *testing.B) {
	var stmt Statement
	for b.Loop() {
		Scan(&stmt, "SELECT c FROM sbtest1 WHERE id=12345", plain)
	}
}
