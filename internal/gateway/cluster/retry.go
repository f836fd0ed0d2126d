package cluster

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/shardwright/shardwright/internal/mysql"
)

// RetryInterval is the pause between tries on a primary that has gone and is not yet known to have.
const RetryInterval = 20 * time.Millisecond

// Sleep pauses, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// PassingCode reports whether a server's error says that it is leaving, or has left, the role of primary.
func PassingCode(code uint16) bool {
	const shuttingDown, readOnly, offline, killed = 1053, 1290, 3032, 3169
	return code == shuttingDown || code == readOnly || code == offline || code == killed
}

// passing reports whether err could be cured by a change of primary.
func passing(err error) bool {
	if code := mysql.ErrorNumber(err); code != 0 {
		return PassingCode(code)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, driver.ErrBadConn) || errors.Is(err, mysqldriver.ErrInvalidConn) ||
		errors.Is(err, sql.ErrConnDone) || errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) ||
		// Neither is exported. The driver returns the second when a server dies during the handshake.
		strings.HasSuffix(err.Error(), "sql: database is closed") || strings.HasSuffix(err.Error(), "bad connection")
}
