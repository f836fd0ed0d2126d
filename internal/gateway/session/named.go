package session

import (
	"strings"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/mysql"
)

// prepareNamed is the SQL statement PREPARE. Its text is read like any other, also when it comes from a variable.
func (s *session) prepareNamed(req *request) error {
	source := req.Source
	if req.Argument != "" {
		value, err := s.evaluate("CONVERT(" + req.Argument + " USING " + mysql.QuoteName(s.state.charset) + ")")
		if err != nil {
			return err
		}
		if source = value.Text; value.Null {
			source = "NULL"
		}
	}
	name := strings.ToLower(req.Name)
	s.forgetNamed(name)
	p, err := s.newPrepared(strings.Clone(source), func(p *prepared, l *link, text string) error { return s.prepareNamedOn(l, name, p, text) })
	if err != nil {
		return err
	}
	if s.named == nil {
		s.named = map[string]*prepared{}
	}
	s.named[name] = p
	s.chargePrepared(len(p.source))
	s.send(wire.OK{Header: wire.HeaderOK, Info: []byte("Statement prepared")})
	return nil
}

// evaluate returns the bytes of an expression that uses no table.
func (s *session) evaluate(expression string) (value wire.Value, err error) {
	stmt := new(sqlscan.Statement)
	sqlscan.Scan(stmt, "SELECT CAST(("+expression+") AS BINARY) LIMIT 1", s.mode)
	err = s.run(&request{Statement: stmt, database: s.database}, func(l *link, text string) error {
		result, err := l.Query(text, maxGathered)
		if value.Null = len(result.Rows) == 0; !value.Null {
			value = result.Rows[0][0]
		}
		return err
	})
	return value, err
}

func (s *session) prepareNamedOn(l *link, name string, p *prepared, text string) error {
	if known, ok := l.named[name]; ok && known == text {
		return nil
	}
	if err := s.sameMeaning(p); err != nil {
		return err
	}
	delete(l.named, name)
	if err := l.Exec("PREPARE " + s.quoteName(name) + " FROM " + s.mode.Quote(text)); err != nil {
		return err
	}
	if l.named == nil {
		l.named = map[string]string{}
	}
	l.named[name] = text
	return nil
}

func (s *session) executeNamed(outer *request) error {
	name := strings.ToLower(outer.Name)
	p := s.named[name]
	if p == nil {
		return unknownStatement(outer.Name, "EXECUTE")
	}
	stmt := p.Statement
	if stmt.Kind == sqlscan.Call {
		// The variables after USING may be OUT parameters.
		stmt.Variables = append(outer.Variables, stmt.Variables...)
	}
	return s.perform(&request{Statement: &stmt, database: p.database}, func(l *link, text string) error {
		if err := s.prepareNamedOn(l, name, p, text); err != nil {
			return err
		}
		return s.sendQuery(l, outer.Text)
	})
}

func (s *session) deallocate(name string) error {
	if s.named[strings.ToLower(name)] == nil {
		return unknownStatement(name, "DEALLOCATE PREPARE")
	}
	s.forgetNamed(strings.ToLower(name))
	s.sendOK()
	return nil
}

func (s *session) forgetNamed(name string) {
	if p := s.named[name]; p != nil {
		s.chargePrepared(-len(p.source))
	}
	delete(s.named, name)
	for _, l := range s.links {
		if _, ok := l.named[name]; ok {
			delete(l.named, name)
			l.SetDeadline(time.Now().Add(salvageTime))
			if unreachable(l.Exec("DEALLOCATE PREPARE " + s.quoteName(name))) {
				l.Abort()
			}
			l.SetDeadline(time.Time{})
		}
	}
}
