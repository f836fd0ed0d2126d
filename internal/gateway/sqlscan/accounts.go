package sqlscan

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/metadb"
)

// Account is a user or role that a statement names.
type Account struct {
	Span
	Name, Host string
	// Self is true for CURRENT_USER and USER().
	Self bool
	// Password is the one that the statement sets, if it gives one as text.
	Password *string
}

// AccountChange describes a statement that changes accounts on every node.
type AccountChange struct {
	Subjects []Account
	// Alters is true if the subjects are dropped, or their way of logging in changes.
	Alters bool
	// Revokes is true if they lose privileges, and RevokesAll if those on tables and routines go too.
	Revokes, RevokesAll bool
	// Global is the list of privileges, as written, if they are on *.*.
	Global string
	// ReturnsRows is true if the server makes up a password.
	ReturnsRows bool
}

func (s *scanner) account() Account {
	if !s.token.isName() && s.token.kind != tokenString {
		return Account{}
	}
	t := s.take()
	account := Account{Host: "%"}
	if s.emptyParentheses() || t.key == "CURRENT_USER" {
		account.Self = true
	} else {
		account.Name = trimmed(s.name(t))
	}
	if s.token.kind == tokenUserVariable {
		account.Host = trimmed(s.name(s.take()))
	}
	account.Span = Span{t.start, s.previous.end}
	return account
}

// trimmed is a user or host as MySQL reads it.
func trimmed(name string) string { return strings.Trim(name, " \t\n\v\f\r") }

func (s *scanner) subject() {
	account := s.account()
	if account.Start == account.End {
		return
	}
	if !account.Self && accounts.Reserved(account.Name) {
		s.refuse("the account name " + strconv.Quote(account.Name) + " is reserved")
	}
	s.Accounts.Subjects = append(s.Accounts.Subjects, account)
}

// accountList reads the rest of the statement, in which an account follows each of separators.
func (s *scanner) accountList(separators ...string) {
	for !s.done() {
		switch {
		case s.accept(separators...):
			if !s.sees("ALL", "NONE") {
				s.subject()
			}
		case s.accept("IDENTIFIED"):
			s.identified()
		case s.accept("X509", "SUBJECT", "ISSUER", "CIPHER"):
			s.refuse("an account cannot require a client certificate or cipher: TLS ends at the gateway")
		default:
			s.take()
		}
	}
}

func (s *scanner) identified() {
	if s.accept("WITH") {
		if plugin := strings.ToLower(s.value(s.take())); plugin != "caching_sha2_password" && plugin != "mysql_native_password" {
			s.refuse("accounts must use caching_sha2_password or mysql_native_password")
		}
	}
	if s.accept("BY") {
		s.password()
	}
	if s.sees("AND") {
		s.refuse("accounts cannot have more than one authentication factor")
	}
}

func (s *scanner) password() {
	s.Accounts.ReturnsRows = s.Accounts.ReturnsRows || s.sees("RANDOM")
	if password, ok := s.literal(); ok && len(s.Accounts.Subjects) > 0 {
		s.Accounts.Subjects[len(s.Accounts.Subjects)-1].Password = &password
	}
}

// users reads CREATE, ALTER and DROP of a USER or ROLE.
func (s *scanner) users(verb string) {
	s.Kind, s.Accounts = ChangeAccounts, &AccountChange{Alters: verb != "CREATE"}
	s.skip("IF", "NOT", "EXISTS")
	s.subject()
	s.accountList(",", "ROLE")
	for _, account := range s.Accounts.Subjects {
		if verb == "CREATE" && account.Host != "%" {
			s.refuse("an account's host must be '%', not " + strconv.Quote(account.Host) +
				": nodes see the gateway's address and not the client's, so restrict clients with a NetworkPolicy")
		}
	}
}

func (s *scanner) setPassword() {
	s.take()
	s.Kind, s.Accounts = ChangeAccounts, &AccountChange{Alters: true}
	if s.accept("FOR") {
		s.subject()
	} else {
		s.Accounts.Subjects = []Account{{Self: true}}
	}
	if s.accept("=", ":=", "TO") {
		s.password()
	}
}

// grant reads GRANT and REVOKE. One on a table or routine is an ordinary statement for the node that has it.
func (s *scanner) grant() {
	revoke := s.take().key == "REVOKE"
	s.Kind, s.Accounts = ChangeAccounts, &AccountChange{Revokes: revoke}
	s.skip("IF", "EXISTS")
	privileges := s.cursor
	list := s.until("ON", "TO", "FROM")
	switch {
	case privileges.sees("PROXY") && s.sees("ON"):
		s.refuse("proxy accounts are not supported")
	case s.accept("ON"):
		s.grantLevel(list)
	case privileges.sees("ALL"):
		s.Accounts.RevokesAll = revoke
	default:
		s.cursor = privileges
		s.subject()
	}
	s.accountList(",", "TO", "FROM")
}

func (s *scanner) grantLevel(privileges string) {
	// FUNCTION is not the kind of object if it is the name of a database.
	if !s.seesQualified() {
		s.accept("TABLE", "FUNCTION", "PROCEDURE")
	}
	ahead := s.cursor
	database, name := ahead.qualified()
	switch {
	case name.key != "*":
		s.Kind = Definition
		if object := s.object(); metadb.SystemDatabase(cmp.Or(object.Database, s.mode.Default)) {
			s.refuse("a grant on one table of a system schema would hold on one node only; grant on the whole schema")
		}
	case database.kind == tokenEnd:
		s.refuse("name the database, as in ON db.*")
	default:
		if s.cursor = ahead; database.key == "*" {
			s.Accounts.Global = privileges
		}
	}
}
