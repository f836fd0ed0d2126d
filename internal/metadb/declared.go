package metadb

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/mysql"
)

// PasswordGrace is how long a declared account's previous password stays valid.
const PasswordGrace = 10 * time.Minute

// declaration is what was last applied for a declared account.
type declaration struct {
	// Salt and Digest tell whether the Secret has changed, without keeping its password.
	Salt   string `json:"salt"`
	Digest []byte `json:"digest"`
	// Hash is MySQL's own hash of that password.
	Hash   string  `json:"hash"`
	Grants []Grant `json:"grants,omitempty"`
	// AdminSQL depends on the server's version.
	AdminSQL []string `json:"adminSQL,omitempty"`
}

func digest(password, salt string) ([]byte, error) {
	return pbkdf2.Key(sha256.New, password, []byte(salt), 10000, sha256.Size)
}

// accountUpdate is the work that brings one account to its declaration.
type accountUpdate struct {
	name       string
	statements []string
	next       *declaration // nil drops the account
	rotated    bool
}

// SyncAccounts makes the admin account and the declared accounts exist as given,
// and drops those that are no longer declared. Gateways carry the change to the nodes.
func (d *DB) SyncAccounts(ctx context.Context, epoch int64, admin Account, declared []Account) error {
	if admin.Name != accounts.Admin {
		return fmt.Errorf("the admin account must be named %q", accounts.Admin)
	}
	if err := ValidateAccounts(declared); err != nil {
		return err
	}
	return d.lockAccounts(ctx, func(tx *sql.Tx) error {
		if err := checkEpoch(ctx, tx, epoch, ""); err != nil {
			return err
		}
		updates, err := planAccounts(ctx, tx, append([]Account{admin}, declared...))
		if err != nil || len(updates) == 0 {
			return err
		}
		if err := d.markUnlogged(ctx); err != nil {
			return err
		}
		// From here to the commit no later operation can claim the cluster.
		if err := checkEpoch(ctx, tx, epoch, " FOR UPDATE"); err != nil {
			return err
		}
		for _, update := range updates {
			if err := execAll(ctx, d.db, update.statements); err != nil {
				// A server's message may quote the statement, and so the password.
				if number := mysql.ErrorNumber(err); number != 0 {
					return fmt.Errorf("apply account %q: MySQL error %d", update.name, number)
				}
				return fmt.Errorf("apply account %q: %w", update.name, err)
			}
			if err := update.record(ctx, tx); err != nil {
				return fmt.Errorf("record account %q: %w", update.name, err)
			}
		}
		return logAccounts(ctx, tx, nil)
	})
}

func checkEpoch(ctx context.Context, tx *sql.Tx, epoch int64, locking string) error {
	var stored int64
	if err := tx.QueryRowContext(ctx, "SELECT epoch FROM shardwright.cluster"+locking).Scan(&stored); err != nil {
		return wrap("read the epoch", err)
	}
	if epoch < stored {
		return ErrStaleEpoch
	}
	return nil
}

func planAccounts(ctx context.Context, tx *sql.Tx, wanted []Account) ([]accountUpdate, error) {
	applied, err := readDeclared(ctx, tx)
	if err != nil {
		return nil, err
	}
	current, err := accounts.Read(ctx, tx)
	if err != nil {
		return nil, err
	}
	// MySQL 8.2 split SET_USER_ID in two.
	definer, err := list(ctx, tx, scanString, `SELECT PRIV FROM mysql.global_grants WHERE USER = ?
		AND PRIV IN ('SET_USER_ID', 'SET_ANY_DEFINER', 'ALLOW_NONEXISTENT_DEFINER') ORDER BY PRIV`, mysql.SystemUser)
	if err != nil {
		return nil, wrap("read the server's privileges", err)
	}
	var updates []accountUpdate
	for _, account := range wanted {
		update, err := planAccount(account, applied[account.Name], current[account.Name].Hash(), definer)
		if err != nil {
			return nil, fmt.Errorf("account %q: %w", account.Name, err)
		}
		if len(update.statements) > 0 {
			updates = append(updates, update)
		}
		delete(applied, account.Name)
	}
	for name := range applied {
		updates = append(updates, accountUpdate{name: name, statements: []string{"DROP USER IF EXISTS " + accounts.Quote(name)}})
	}
	return updates, nil
}

// planAccount compares an account with what was last applied. hash is what the server holds now.
func planAccount(account Account, last declaration, hash string, definer []string) (accountUpdate, error) {
	if err := ValidatePassword(account.Password); err != nil {
		return accountUpdate{}, err
	}
	next := declaration{Salt: last.Salt}
	if next.Salt == "" {
		next.Salt = rand.Text()
	}
	var err error
	if next.Digest, err = digest(account.Password, next.Salt); err != nil {
		return accountUpdate{}, err
	}
	if account.Name == accounts.Admin {
		next.AdminSQL = accounts.AdminSQL(definer)
	} else if len(account.Grants) > 0 {
		next.Grants = account.Grants
	}
	update := accountUpdate{name: account.Name, next: &next, rotated: !bytes.Equal(next.Digest, last.Digest)}
	user, password := accounts.Quote(account.Name), " BY "+mysql.QuoteString(account.Password)
	switch {
	case hash == "":
		update.statements = []string{"DROP USER IF EXISTS " + user, "CREATE USER " + user + " IDENTIFIED WITH caching_sha2_password" + password}
	case update.rotated && (hash == last.Hash || last.Hash == ""):
		update.statements = []string{"ALTER USER " + user + " IDENTIFIED" + password + " RETAIN CURRENT PASSWORD"}
	case update.rotated || hash != last.Hash:
		// An interrupted rotation has retained the old password already. Retaining again would push it out.
		update.statements = []string{"ALTER USER " + user + " IDENTIFIED" + password}
	}
	if hash == "" || !slices.Equal(next.AdminSQL, last.AdminSQL) || !reflect.DeepEqual(next.Grants, last.Grants) {
		if hash == "" {
			last.Grants = nil
		}
		update.statements = slices.Concat(update.statements, next.AdminSQL, grantStatements(account.Name, last.Grants, next.Grants))
	}
	update.rotated = update.rotated && hash != ""
	return update, nil
}

func (u accountUpdate) record(ctx context.Context, tx *sql.Tx) error {
	if u.next == nil {
		_, err := tx.ExecContext(ctx, "DELETE FROM shardwright.declared_accounts WHERE name = ?", u.name)
		return err
	}
	err := tx.QueryRowContext(ctx, "SELECT authentication_string FROM mysql.user WHERE Host = '%' AND User = ?", u.name).Scan(&u.next.Hash)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(u.next)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO shardwright.declared_accounts VALUES (?, ?, IF(?, UNIX_TIMESTAMP() + ?, NULL)) AS new
		ON DUPLICATE KEY UPDATE declaration = new.declaration, retain_until = COALESCE(new.retain_until, declared_accounts.retain_until)`,
		u.name, string(encoded), u.rotated, int(PasswordGrace.Seconds()))
	return err
}

func readDeclared(ctx context.Context, q querier) (map[string]declaration, error) {
	declared := map[string]declaration{}
	_, err := list(ctx, q, func(rows *sql.Rows, d *declaration) error {
		var name string
		var encoded []byte
		if err := rows.Scan(&name, &encoded); err != nil {
			return err
		}
		err := json.Unmarshal(encoded, d)
		declared[name] = *d
		return err
	}, "SELECT name, declaration FROM shardwright.declared_accounts")
	return declared, wrap("read the declared accounts", err)
}
