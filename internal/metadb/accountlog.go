package metadb

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/shardwright/shardwright/internal/accounts"
)

// Account statements run on the metadata store, where MySQL checks and applies
// them. What they changed in its grant tables then goes into the log, which
// holds the latest state of each account, and from there to the storage nodes.

// DeclaredAccountError means that SQL tried to change what the cluster's spec decides.
type DeclaredAccountError struct{ Name string }

func (e *DeclaredAccountError) Error() string {
	return fmt.Sprintf("account %q is managed by the cluster; change its Secret or spec.accounts instead", e.Name)
}

// ChangeAccounts calls run, which executes one account statement on the metadata
// store, and logs what it changed. None of the accounts in undeclared may be declared
// in the spec. run returns the accounts that lost their grants on tables and routines.
func (d *DB) ChangeAccounts(ctx context.Context, undeclared []string, run func() (cleared []string, err error)) error {
	return d.lockAccounts(ctx, func(tx *sql.Tx) error {
		declared, err := readDeclared(ctx, tx)
		if err != nil {
			return err
		}
		for _, name := range undeclared {
			if _, ok := declared[name]; ok {
				return &DeclaredAccountError{Name: name}
			}
		}
		if err := d.markUnlogged(ctx); err != nil {
			return err
		}
		cleared, err := run()
		if err != nil {
			return err
		}
		return logAccounts(ctx, tx, cleared)
	})
}

// TendAccounts logs a change whose author died half-way, and discards passwords whose grace time has passed.
func (d *DB) TendAccounts(ctx context.Context) error {
	const expired = "FROM shardwright.declared_accounts WHERE retain_until <= UNIX_TIMESTAMP()"
	var due bool
	err := d.db.QueryRowContext(ctx, "SELECT accounts_unlogged OR EXISTS (SELECT 1 "+expired+") FROM shardwright.cluster").Scan(&due)
	if err != nil || !due {
		return wrap("look for unfinished account changes", err)
	}
	return d.lockAccounts(ctx, func(tx *sql.Tx) error {
		names, err := list(ctx, tx, scanString, "SELECT name "+expired)
		if err != nil {
			return err
		}
		for _, name := range names {
			if _, err := d.db.ExecContext(ctx, "ALTER USER IF EXISTS "+accounts.Quote(name)+" DISCARD OLD PASSWORD"); err != nil {
				return fmt.Errorf("discard the old password of %q: %w", name, err)
			}
			if _, err := tx.ExecContext(ctx, "UPDATE shardwright.declared_accounts SET retain_until = NULL WHERE name = ?", name); err != nil {
				return err
			}
		}
		return logAccounts(ctx, tx, nil)
	})
}

// lockAccounts uses a row lock, because a client on a shared store could take a named one.
func (d *DB) lockAccounts(ctx context.Context, do func(*sql.Tx) error) error {
	return transact(ctx, d.db, func(tx *sql.Tx) error {
		var unlogged bool
		if err := tx.QueryRowContext(ctx, "SELECT id FROM shardwright.account_lock FOR UPDATE").Scan(new(int)); err != nil {
			return wrap("lock the accounts", err)
		}
		if err := tx.QueryRowContext(ctx, "SELECT accounts_unlogged FROM shardwright.cluster").Scan(&unlogged); err != nil {
			return wrap("lock the accounts", err)
		}
		// Logged by itself, an interrupted DROP USER cannot merge with a new account of that name.
		if unlogged {
			if err := transact(ctx, d.db, func(tx *sql.Tx) error { return logAccounts(ctx, tx, nil) }); err != nil {
				return err
			}
		}
		return do(tx)
	})
}

// markUnlogged commits by itself, before the grant tables change.
func (d *DB) markUnlogged(ctx context.Context) error {
	_, err := d.db.ExecContext(ctx, "UPDATE shardwright.cluster SET accounts_unlogged = TRUE")
	return wrap("begin an account change", err)
}

// logAccounts makes the log agree with the metadata store's grant tables.
func logAccounts(ctx context.Context, tx *sql.Tx, cleared []string) error {
	current, readErr := accounts.Read(ctx, tx)
	log, logErr := readAccountLog(ctx, tx, 0)
	if err := errors.Join(readErr, logErr); err != nil {
		return err
	}
	return wrap("log the accounts", changeIn(ctx, tx, func(c *change) error {
		for _, entry := range accounts.Diff(log, current, cleared, c.version) {
			state, err := json.Marshal(entry.State)
			if err != nil {
				return err
			}
			if err := c.exec(ctx, "REPLACE INTO shardwright.account_log VALUES (?, ?, ?, ?)", entry.Name, entry.Version, entry.Cleared, string(state)); err != nil {
				return err
			}
		}
		if c.modified {
			// A shared store is a storage node as well, and has the change already.
			err := c.exec(ctx, `UPDATE shardwright.cluster c, shardwright.node n
				SET c.accounts_version = ?, n.accounts_written = ?, n.accounts_loaded = ?`, c.version, c.version, c.version)
			if err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, "UPDATE shardwright.cluster SET accounts_unlogged = FALSE")
		return err
	}))
}

func readAccountLog(ctx context.Context, q querier, since int64) ([]accounts.Entry, error) {
	log, err := list(ctx, q, func(rows *sql.Rows, e *accounts.Entry) error {
		var state []byte
		if err := rows.Scan(&e.Name, &e.Version, &e.Cleared, &state); err != nil {
			return err
		}
		return json.Unmarshal(state, &e.State)
	}, "SELECT name, version, cleared, state FROM shardwright.account_log WHERE version > ?", since)
	return log, wrap("read the account log", err)
}
