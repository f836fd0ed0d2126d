package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAuditFindsEveryBrokenPromise(t *testing.T) {
	at := func(number int, o outcome) write {
		return write{key: key{number: number}, outcome: o, sent: time.Unix(int64(2*number), 0), answered: time.Unix(int64(2*number+1), 0)}
	}
	on := func(server string, number int) row { return row{key{number: number}, server} }
	writes := []write{at(0, acknowledged), at(1, unknown), at(2, failed), at(3, acknowledged)}

	require.NoError(t, audit(writes, []row{on("a", 0), on("b", 3)}))
	require.NoError(t, audit(writes, []row{on("a", 0), on("a", 1), on("b", 3)}))
	require.ErrorContains(t, audit(writes, []row{on("b", 3)}), "is lost")
	require.ErrorContains(t, audit(writes, []row{on("a", 0), on("a", 1), on("b", 1), on("b", 3)}), "applied 2 times")
	require.ErrorContains(t, audit(writes, []row{on("a", 0), on("a", 2), on("b", 3)}), "although it was refused")
	require.ErrorContains(t, audit(writes, []row{on("a", 3), on("b", 0)}), "two primaries")
}
