package session

import (
	"context"
	"errors"
	"regexp"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/metadb"
)

// changeAccounts runs an account statement on the metadata store, from where it reaches every node.
func (s *session) changeAccounts(req *request) error {
	if err := s.beginClusterChange(); err != nil {
		return err
	}
	var subjects, undeclared []string
	password := s.credentials.Password
	for _, account := range req.Accounts.Subjects {
		if account.Self {
			account.Name = *s.user.Load()
		} else if account.Host != "%" {
			continue
		}
		subjects = append(subjects, account.Name)
		if req.Accounts.Alters || req.Accounts.Revokes {
			undeclared = append(undeclared, account.Name)
		}
		if req.Accounts.Alters && account.Password != nil && account.Name == *s.user.Load() {
			password = *account.Password
		}
	}
	err := s.aside(s.server.Cluster.Metadata, nil, func(l *link) error { return s.changeAccountsOn(l, req, undeclared, subjects) })
	if err == nil {
		s.credentials.Password = password
		s.server.Peers.Refresh(s.server.ctx)
	}
	return err
}

func (s *session) changeAccountsOn(l *link, req *request, undeclared, subjects []string) error {
	ctx, cancel := context.WithTimeout(s.server.ctx, s.server.Limits.HoldTime)
	defer cancel()
	// The client hears nothing until the change is in the log.
	release := s.client.Hold()
	sent := false
	var statementErr error
	err := s.server.Cluster.ChangeAccounts(ctx, l.Tenure, undeclared, func() ([]string, error) {
		sent = true
		statementErr = s.sendQuery(l, req.Text)
		if reply := refusal(statementErr); reply != nil && reply.Code == codeRestrictedRevoker && *s.user.Load() == accounts.Admin {
			if statement := globalRevoke(req.Accounts, subjects); statement != "" {
				statementErr = s.execAsSystem(ctx, l, statement)
			}
		}
		switch {
		case refusal(statementErr) != nil:
			return nil, nil
		case statementErr != nil:
			return nil, statementErr
		case req.Accounts.RevokesAll:
			return subjects, s.keepWarnings(l)
		}
		return nil, s.keepWarnings(l)
	})
	release(err == nil)
	declared, isDeclared := errors.AsType[*metadb.DeclaredAccountError](err)
	switch {
	case err == nil || refusal(statementErr) != nil:
		return statementErr
	case isDeclared:
		return unsupported(declared.Error())
	case !sent:
		return unavailable(err)
	}
	return outcomeUnknown(l.Tenure.Store.Name)
}

// codeRestrictedRevoker is MySQL's refusal of a global REVOKE by an account that is itself kept out of some schema, as the admin is.
const codeRestrictedRevoker = 3879

var privilegeList = regexp.MustCompile(`^[A-Za-z_, ]+$`)

// globalRevoke rebuilds such a statement from checked parts, so that the system account can run it for
// the admin. It returns "" for any other statement. The subjects are neither reserved nor the admin.
func globalRevoke(change *sqlscan.AccountChange, subjects []string) string {
	var quoted []string
	for _, name := range subjects {
		quoted = append(quoted, accounts.Quote(name))
	}
	from := " FROM " + strings.Join(quoted, ", ")
	switch {
	case len(subjects) != len(change.Subjects):
	case change.RevokesAll:
		return "REVOKE ALL PRIVILEGES, GRANT OPTION" + from
	case change.Revokes && privilegeList.MatchString(change.Global):
		return "REVOKE " + change.Global + " ON *.*" + from
	}
	return ""
}

func (s *session) execAsSystem(ctx context.Context, l *link, statement string) error {
	_, err := l.Tenure.Control.ExecContext(ctx, statement)
	if reply, ok := errors.AsType[*driver.MySQLError](err); ok {
		return &wire.Error{Code: reply.Number, State: string(reply.SQLState[:]), Message: reply.Message}
	}
	if err == nil {
		s.sendOK()
	}
	return err
}
