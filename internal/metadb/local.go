package metadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/shardwright/shardwright/internal/accounts"
)

// Local is what one storage node knows about itself: the databases that it
// owns, and how much of the account log it has applied.
type Local struct{ db *sql.DB }

// NewLocal wraps a pool that is connected to a node's primary as the system account.
func NewLocal(db *sql.DB) *Local { return &Local{db: db} }

// Owned returns the databases that the node owns.
func (l *Local) Owned(ctx context.Context) ([]string, error) {
	names, err := list(ctx, l.db, scanString, "SELECT name FROM shardwright.node_databases")
	if missing(err) {
		return nil, nil
	}
	return names, wrap("list the node's databases", err)
}

// Settle records whether the node has a database, after CREATE or DROP DATABASE may have run.
func (l *Local) Settle(ctx context.Context, name string) (exists bool, err error) {
	err = l.db.QueryRowContext(ctx, "SELECT COUNT(*) > 0 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", name).Scan(&exists)
	if err != nil {
		return false, wrap("look for the database", err)
	}
	query := "DELETE FROM shardwright.node_databases WHERE name = ?"
	if exists {
		query = "INSERT IGNORE INTO shardwright.node_databases VALUES (?)"
	}
	if _, err = l.db.ExecContext(ctx, query, name); err == nil && !exists {
		// A database of this name may next be made on another node, where no REVOKE would find these.
		err = accounts.DropObjectGrants(ctx, l.db, name)
	}
	return exists, wrap("record the database on its node", err)
}

// ApplyAccounts brings the node's accounts up to the snapshot's. Any number of gateways may do so at once.
func (l *Local) ApplyAccounts(ctx context.Context, snapshot *Snapshot) error {
	var format int
	var loaded int64
	err := l.db.QueryRowContext(ctx, "SELECT format, accounts_loaded FROM shardwright.node").Scan(&format, &loaded)
	if missing(err) {
		err = execAll(ctx, l.db, nodeSchema)
	}
	if format > 1 {
		err = errors.Join(err, fmt.Errorf("it has format %d, and this program reads up to 1", format))
	}
	if err != nil || loaded >= snapshot.AccountsVersion {
		return wrap("read the node's state", err)
	}
	err = transact(ctx, l.db, func(tx *sql.Tx) error {
		var written int64
		if err := tx.QueryRowContext(ctx, "SELECT accounts_written FROM shardwright.node FOR UPDATE").Scan(&written); err != nil {
			return err
		}
		if written >= snapshot.AccountsVersion {
			return nil
		}
		if err := accounts.Write(ctx, tx, snapshot.Accounts, written); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE shardwright.node SET accounts_written = ?", snapshot.AccountsVersion)
		return err
	})
	// The flush reaches replicas through the binlog, before the row that says it was done.
	if err == nil {
		_, err = l.db.ExecContext(ctx, "FLUSH PRIVILEGES")
	}
	if err == nil {
		_, err = l.db.ExecContext(ctx, "UPDATE shardwright.node SET accounts_loaded = GREATEST(accounts_loaded, ?)", snapshot.AccountsVersion)
	}
	return wrap("apply the account log", err)
}
