package metadb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shardwright/shardwright/internal/accounts"
)

// Account is a user that the cluster's spec declares.
type Account struct {
	Name     string
	Password string `json:"-"`
	Grants   []Grant
}

// Grant gives privileges on one database, or on all user databases if Database is "*".
type Grant struct {
	Database string `json:"database"`
	// Privileges are MySQL's database privileges, or ALL.
	Privileges []string `json:"privileges"`
}

// ValidateAccounts checks declared accounts, apart from their passwords.
func ValidateAccounts(declared []Account) error {
	seen := map[string]bool{}
	for i, account := range declared {
		err := validateAccount(account)
		if err == nil && seen[account.Name] {
			err = errors.New("the name is used twice")
		}
		if err != nil {
			return fmt.Errorf("accounts[%d] (%q): %w", i, account.Name, err)
		}
		seen[account.Name] = true
	}
	return nil
}

func validateAccount(account Account) error {
	name := account.Name
	switch {
	case name == "" || utf8.RuneCountInString(name) > 32:
		return errors.New("the name must have 1 to 32 characters")
	case !utf8.ValidString(name) || name != strings.TrimSpace(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r > 0xFFFF }):
		return errors.New("the name has a character that MySQL does not accept")
	case name == accounts.Admin || accounts.Reserved(name):
		return errors.New("the name is reserved")
	}
	for i, grant := range account.Grants {
		if err := validateGrant(grant); err != nil {
			return fmt.Errorf("grants[%d]: %w", i, err)
		}
	}
	return nil
}

func validateGrant(grant Grant) error {
	if err := ValidateDatabaseName(grant.Database); err != nil {
		return err
	}
	if grant.Database != accounts.AllDatabases && strings.ContainsAny(grant.Database, "*%") {
		return fmt.Errorf("database %q: patterns are not supported; name one database, or * for all", grant.Database)
	}
	if len(grant.Privileges) == 0 {
		return errors.New("it lists no privilege")
	}
	for _, privilege := range grant.Privileges {
		if expandPrivilege(privilege) == nil {
			return fmt.Errorf("%q is not a privilege on a database; use ALL or some of %s", privilege, strings.Join(accounts.DatabasePrivileges, ", "))
		}
	}
	return nil
}

// ValidatePassword checks a declared password. Its error never holds the password.
func ValidatePassword(password string) error {
	if password == "" || len(password) > 256 || !utf8.ValidString(password) || strings.ContainsRune(password, 0) {
		return errors.New("the password must be 1 to 256 bytes of UTF-8 text")
	}
	return nil
}

func expandPrivilege(privilege string) []string {
	privilege = strings.ToUpper(privilege)
	switch {
	case privilege == "ALL" || privilege == "ALL PRIVILEGES":
		return accounts.DatabasePrivileges
	case slices.Contains(accounts.DatabasePrivileges, privilege):
		return []string{privilege}
	}
	return nil
}

// privilegesOn returns the privileges that grants name for exactly this database, sorted.
func privilegesOn(grants []Grant, database string) []string {
	var all []string
	for _, grant := range grants {
		if grant.Database == database {
			for _, privilege := range grant.Privileges {
				all = append(all, expandPrivilege(privilege)...)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// grantStatements takes an account from one list of grants to another. It
// revokes only what left the list, so that nothing else lapses in between.
func grantStatements(account string, from, to []Grant) []string {
	var statements []string
	for _, grant := range from {
		kept := privilegesOn(to, grant.Database)
		gone := slices.DeleteFunc(privilegesOn(from, grant.Database), func(p string) bool { return slices.Contains(kept, p) })
		if len(gone) > 0 {
			statements = append(statements, accounts.RevokeSQL(account, grant.Database, gone))
		}
	}
	for _, grant := range to {
		privileges := privilegesOn(to, grant.Database)
		statements = append(statements, accounts.GrantSQL(account, grant.Database, privileges)...)
	}
	return statements
}
