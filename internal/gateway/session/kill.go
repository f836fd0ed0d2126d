package session

import (
	"context"
	"strconv"
	"time"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/wire"
	"github.com/shardwright/shardwright/internal/mysql"
)

// KillRequest asks to end a connection or its running statement.
type KillRequest struct {
	ID        uint64 `json:"id"`
	QueryOnly bool   `json:"queryOnly"`
	// User is who asks. Only the admin may kill another account's connections.
	User string `json:"user"`
}

// Process says which server thread is running a session.
type Process struct {
	ID     uint32 `json:"id"`
	Client string `json:"client"`
	Store  string `json:"store"`
	Thread uint32 `json:"thread"`
}

const (
	killTimeout       = 5 * time.Second
	codeUnknownThread = 1094
)

// UnknownThread is the error for an id that no session has.
func UnknownThread(id uint64) *wire.Error {
	return wire.Errorf(codeUnknownThread, "HY000", "Unknown thread id: %d", id)
}

func (s *session) killStatement(req *request) error {
	id, err := strconv.ParseUint(req.Argument, 10, 64)
	if err != nil {
		value, err := s.evaluate("CAST((" + req.Argument + ") AS UNSIGNED)")
		if err != nil {
			return err
		}
		id, _ = strconv.ParseUint(value.Text, 10, 64)
	}
	return s.kill(id, req.QueryOnly)
}

func (s *session) processKill(packet []byte) error {
	id, _, err := wire.ParseID(packet)
	if err != nil {
		return errMalformed
	}
	err = s.kill(uint64(id), false)
	s.auditStatement("KILL "+strconv.FormatUint(uint64(id), 10), s.mode, s.database, err)
	return err
}

func (s *session) kill(id uint64, queryOnly bool) error {
	if id == uint64(s.id) && queryOnly {
		return errInterrupted
	} else if id == uint64(s.id) {
		return fatal{errInterrupted}
	}
	ctx, cancel := context.WithTimeout(s.server.ctx, killTimeout)
	defer cancel()
	request := KillRequest{ID: id, QueryOnly: queryOnly, User: *s.user.Load()}
	var err error
	if s.server.find(id) != nil {
		err = s.server.Kill(ctx, request)
	} else {
		err = s.server.Peers.Kill(ctx, int(min(id>>slotShift, 1<<16)), request)
	}
	if err == nil {
		s.sendOK()
	} else if refusal(err) == nil {
		return unavailable(err)
	}
	return err
}

func (s *Server) find(id uint64) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id > 1<<31 {
		return nil
	}
	return s.sessions[uint32(id)]
}

// Kill acts on one of this gateway's sessions. It returns a *wire.Error if MySQL would refuse.
func (s *Server) Kill(ctx context.Context, request KillRequest) error {
	target := s.find(request.ID)
	if target == nil || !target.loggedIn() {
		return UnknownThread(request.ID)
	}
	if request.User != accounts.Admin && request.User != *target.user.Load() {
		return wire.Errorf(1095, "HY000", "You are not owner of thread %d", request.ID)
	}
	conn, statement := target.running.Load(), "KILL QUERY ?"
	if target.cancelWait(); !request.QueryOnly {
		target.interrupt()
		statement = "KILL ?"
	}
	if conn == nil || conn.Tenure.Alive.Err() != nil {
		return nil
	}
	_, err := conn.Tenure.Control.ExecContext(ctx, statement, conn.Greeting.ConnectionID)
	if mysql.ErrorNumber(err) == codeUnknownThread {
		return nil
	}
	return err
}

// Processes lists this gateway's sessions that have a server.
func (s *Server) Processes() (processes []Process) {
	for _, session := range s.all() {
		if conn := session.running.Load(); conn != nil {
			processes = append(processes, Process{
				ID: session.id, Client: session.address.String(), Store: conn.Tenure.Store.Name, Thread: conn.Greeting.ConnectionID,
			})
		}
	}
	return processes
}

// asSessions keeps the rows of a node's process list that are clients' sessions, under the ids and addresses that clients know.
func asSessions(rows [][]wire.Value, store string, processes []Process) (kept [][]wire.Value) {
	const idColumn, hostColumn = 0, 2
	byThread := map[string]Process{}
	for _, process := range processes {
		if process.Store == store {
			byThread[strconv.FormatUint(uint64(process.Thread), 10)] = process
		}
	}
	for _, row := range rows {
		if process, ok := byThread[row[idColumn].Text]; ok {
			row[idColumn].Text, row[hostColumn].Text = strconv.FormatUint(uint64(process.ID), 10), process.Client
			kept = append(kept, row)
		}
	}
	return kept
}
