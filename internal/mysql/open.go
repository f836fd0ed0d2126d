// Package mysql holds what every part knows about a member's mysqld: its
// settings, its system accounts, and how to connect and quote.
package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"net"
	"time"

	driver "github.com/go-sql-driver/mysql"
)

// Ports of a member's mysqld. The admin port takes only system accounts, and
// max_connections does not apply to it.
const (
	Port      = 3306
	AdminPort = 33062
)

// DialFunc opens a connection, like net.Dialer.DialContext.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Open returns a pool of connections as the system account, which config's
// client certificate authenticates. A nil dial connects directly.
func Open(addr string, config *tls.Config, dial DialFunc) *sql.DB {
	cfg := driver.NewConfig()
	cfg.User = SystemUser
	cfg.Net, cfg.Addr = "tcp", addr
	cfg.TLS = config
	cfg.DialFunc = dial
	cfg.Timeout = 3 * time.Second
	cfg.ParseTime = true
	// Statements such as CHANGE REPLICATION SOURCE take no server-side placeholders.
	cfg.InterpolateParams = true
	// Every failure is also returned to the caller.
	cfg.Logger = &driver.NopLogger{}
	connector, err := driver.NewConnector(cfg)
	if err != nil {
		panic(err) // only the constants above can be at fault
	}
	return sql.OpenDB(connector)
}

// ErrorNumber returns the server's error number, or 0 if err did not come from the server.
func ErrorNumber(err error) uint16 {
	if e, ok := errors.AsType[*driver.MySQLError](err); ok {
		return e.Number
	}
	return 0
}
