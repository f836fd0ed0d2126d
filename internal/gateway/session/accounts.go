package session

import (
	"context"
	"errors"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/shardwright/shardwright/internal/accounts"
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
		if req.Accounts.Alters || req.Accounts.Revokes && account.Name == accounts.Admin {
			undeclared = append(undeclared, account.Name)
		}
		if req.Accounts.Alters && account.Password != nil && account.Name == *s.user.Load() {
			password = *account.Password
		}
	}
	if !req.Accounts.RevokesAll {
		subjects = nil
	}
	err := s.aside(s.server.Cluster.Metadata, nil, func(l *link) error { return s.changeAccountsOn(l, req, undeclared, subjects) })
	if err == nil {
		s.credentials.Password = password
		s.server.Peers.Refresh(s.server.ctx)
	}
	return err
}

func (s *session) changeAccountsOn(l *link, req *request, undeclared, cleared []string) error {
	ctx, cancel := context.WithTimeout(s.server.ctx, s.server.Limits.HoldTime)
	defer cancel()
	// The client hears nothing until the change is in the log.
	release := s.client.Hold()
	sent := false
	var statementErr error
	err := s.server.Cluster.ChangeAccounts(ctx, l.Tenure, undeclared, func() ([]string, error) {
		sent = true
		statementErr = s.sendQuery(l, req.Text)
		if reply := refusal(statementErr); reply != nil && reply.Code == codeRestrictedRevoker && len(cleared) > 0 && *s.user.Load() == accounts.Admin {
			statementErr = s.revokeAll(ctx, l, cleared)
		}
		if statementErr == nil {
			return cleared, s.keepWarnings(l)
		}
		if refusal(statementErr) == nil {
			return nil, statementErr
		}
		return nil, nil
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

// codeRestrictedRevoker is MySQL's refusal of REVOKE ALL by any account that is itself kept out of some schema.
const codeRestrictedRevoker = 3879

// revokeAll does for the admin what its own restrictions keep it from. The names are neither reserved nor the admin's.
func (s *session) revokeAll(ctx context.Context, l *link, names []string) error {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, accounts.Quote(name))
	}
	_, err := l.Tenure.Control.ExecContext(ctx, "REVOKE ALL PRIVILEGES, GRANT OPTION FROM "+strings.Join(quoted, ", "))
	if reply, ok := errors.AsType[*driver.MySQLError](err); ok {
		return &wire.Error{Code: reply.Number, State: string(reply.SQLState[:]), Message: reply.Message}
	}
	if err == nil {
		s.sendOK()
	}
	return err
}
