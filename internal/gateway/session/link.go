package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

const (
	// maxLinks is how many servers a session stays connected to, unless more hold state of its own.
	maxLinks = 4
	// checkAfter is how long a link may be idle before it is checked ahead of a statement.
	// A statement that is sent to a dead server has an unknown outcome, and one that is not sent has none.
	checkAfter = 10 * time.Millisecond
	// salvageTime bounds reading state from a server that may be gone.
	salvageTime = 2 * time.Second
	// neutralDatabase is a link's default when the session's is elsewhere. Every account may use it, and none can write to it.
	neutralDatabase = "information_schema"
)

// link is a session's connection to one store, and what the server there holds of the session.
type link struct {
	*backend.Conn
	database string
	// synced is the version of the session's state that it has, and 0 before the first.
	synced   uint64
	insertID uint64
	role     string
	usedAt   time.Duration

	statements map[*prepared]*remote
	// named has the text of each statement prepared with SQL.
	named map[string]string
	leftovers
}

// leftovers is the state that cannot be carried to another server.
type leftovers struct {
	objects []sqlscan.Object
	locks   []string
	// opaque is true once a routine or trigger has changed the session, which may mean a temporary table.
	opaque  bool
	cursors int
	// mayLock is true once a routine has run that could have taken a named lock unseen.
	mayLock bool
	// exposed is where a trigger or function could have taken one.
	exposed exposure
}

// pinnedBy says what would be lost with the link, or "".
func (l *link) pinnedBy() string {
	switch {
	case len(l.objects) > 0:
		return "a temporary table or open handler"
	case len(l.locks) > 0:
		return "a lock from GET_LOCK"
	case l.cursors > 0:
		return "an open cursor"
	case l.opaque:
		return "session state left by a stored program"
	}
	return ""
}

// alive checks a link that has been idle. The error is one that ends the session.
func (s *session) alive(l *link) (bool, error) {
	if l.Closed() || clock()-l.usedAt < checkAfter {
		return !l.Closed(), nil
	}
	err := l.Check()
	if reply := refusal(err); reply != nil && reply.Code == codeIdleTimeout && l == s.current {
		return false, fatal{reply}
	}
	return err == nil, nil
}

// linkTo returns a link to tenure that has the session's state. An error that
// is not a MySQL error, and not fatal, means that the server could not be reached.
func (s *session) linkTo(tenure *cluster.Tenure) (*link, error) {
	var l *link
	if i := slices.IndexFunc(s.links, func(l *link) bool { return l.Tenure.Store == tenure.Store }); i >= 0 {
		l = s.links[i]
		alive, err := s.alive(l)
		if err == nil && (!alive || l.Tenure != tenure) {
			err, l = s.retire(l), nil
		}
		if err != nil {
			return nil, err
		}
		if l != nil && i > 0 {
			s.links = slices.Insert(slices.Delete(s.links, i, i+1), 0, l)
		}
	}
	if l != s.current {
		if err := s.capture(); err != nil {
			return nil, err
		}
	}
	if l == nil {
		return s.dial(tenure)
	}
	return l, s.restore(l)
}

func (s *session) dial(tenure *cluster.Tenure) (*link, error) {
	for i := len(s.links) - 1; i >= 0 && len(s.links) >= maxLinks; i-- {
		if l := s.links[i]; l != s.current && l.pinnedBy() == "" {
			if err := s.retire(l); err != nil {
				return nil, err
			}
		}
	}
	first := s.state.version == 0
	conn, err := backend.Dial(context.WithoutCancel(s.server.ctx), tenure, s.credentials)
	if reply := refusal(err); reply != nil && reply.Code == backend.CodeAccessDenied && !first {
		return nil, stateLost(tenure.Store.Name, "the password that it logged in with is no longer valid")
	}
	if err != nil {
		return nil, err
	}
	version := conn.Greeting.Version
	s.server.version.Store(&version)
	l := &link{Conn: conn, usedAt: clock()}
	s.links = slices.Insert(s.links, 0, l)
	if !first {
		return l, s.restore(l)
	}
	l.database = s.database
	if err := s.adopt(l); err != nil {
		s.closeLinks()
		return nil, err
	}
	return l, nil
}

// versionNumber turns 8.4.2-log into 80402.
func versionNumber(version string) int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	return major*10000 + minor*100 + patch
}

// retire closes a link, and fails if the session cannot go on without it.
func (s *session) retire(l *link) error {
	store := l.Tenure.Store.Name
	if l == s.current && s.tx.anchor != "" {
		return stateLost(store, "its transaction was rolled back")
	}
	if l == s.current {
		if err := s.capture(); err != nil {
			return err
		}
	}
	// A server that still answers knows which locks are held, also those that a routine took.
	if result, err := salvage(l, "SELECT RELEASE_ALL_LOCKS() > 0 LIMIT 1", 64); err == nil {
		if l.locks = nil; result.Rows[0][0].Text != "0" {
			l.locks = []string{""}
		}
	} else if l.mayLock {
		return stateLost(store, "a routine that it called may have held a lock from GET_LOCK")
	} else if len(l.exposed.databases) > 0 {
		s.state.doubts = append(s.state.doubts, doubt{store: l.Tenure.Store, locks: l.exposed})
	}
	if l.opaque {
		result, err := salvage(l, "SHOW SESSION STATUS LIKE 'Com_create_table'", 256)
		l.opaque = err != nil || result.Rows[0][1].Text != "0"
	}
	if pin := l.pinnedBy(); pin != "" {
		return stateLost(store, pin+" cannot be carried over")
	}
	s.drop(l)
	return nil
}

// salvage runs a query of one row on a server that may be gone.
func salvage(l *link, sql string, limit int) (backend.Result, error) {
	if l.Closed() {
		return backend.Result{}, wire.ErrMalformed
	}
	l.SetDeadline(time.Now().Add(salvageTime))
	result, err := l.Query(sql, limit)
	l.SetDeadline(time.Time{})
	if err == nil && len(result.Rows) != 1 {
		err = wire.ErrMalformed
	}
	if err != nil && refusal(err) == nil {
		l.Abort()
	}
	return result, err
}

func (s *session) drop(l *link) {
	l.Close()
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
	s.running.CompareAndSwap(l.Conn, nil)
	if l == s.current {
		s.current = nil
		s.leave()
	}
}

func (s *session) keepOnly(kept *link) {
	for _, l := range slices.Clone(s.links) {
		if l != kept {
			s.drop(l)
		}
	}
}

func (s *session) closeLinks() { s.keepOnly(nil) }

// evacuate takes an idle session off the servers that are no longer primary.
func (s *session) evacuate() {
	for _, l := range slices.Clone(s.links) {
		if !l.Tenure.Over() {
			continue
		}
		if err := s.retire(l); err != nil {
			s.abandon(err)
			return
		}
	}
}

// abandon gives up the session's servers, and keeps err for the client's next command.
func (s *session) abandon(err error) {
	s.broken, s.tx, s.longData = err, transaction{}, 0
	s.closeLinks()
}
