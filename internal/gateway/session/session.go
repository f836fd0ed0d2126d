package session

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

var clockStart = time.Now()

// clock is cheaper than time.Now, and never goes back.
func clock() time.Duration { return time.Since(clockStart) }

// session is one client's connection.
type session struct {
	server  *Server
	id      uint32
	address *net.TCPAddr
	socket  *wire.Socket

	// These are how other goroutines see and stop a busy session.
	user    atomic.Pointer[string]
	running atomic.Pointer[backend.Conn]
	waiting atomic.Pointer[context.CancelCauseFunc]
	closed  atomic.Bool

	// mu is held while a command runs, and guards all that follows.
	mu          sync.Mutex
	client      *wire.Conn
	credentials backend.Credentials
	mode        sqlscan.Mode
	// database is the client's default. A link's own may differ.
	database string
	activeAt time.Duration
	// broken is what the next command gets, if state was lost while the session was idle.
	broken error

	// links has at most one link for each store, the one last used first.
	links []*link
	// current ran the last statement. Only it can have state that was not captured.
	current *link
	// counted is the link whose FOUND_ROWS and ROW_COUNT the client expects.
	counted *link
	// entered is the current link's store, while a switchover there must wait for this session.
	entered *cluster.Store

	state         state
	tx            transaction
	statements    map[uint32]*prepared
	lastID        uint32
	named         map[string]*prepared
	longData      int
	preparedBytes int
	diagnostics   [][]wire.Value

	reply     reply
	statement sqlscan.Statement
	// packet is reused for each small packet that the session builds.
	packet []byte
}

func (s *session) loggedIn() bool { return s.user.Load() != nil }

func (s *session) serve() {
	defer s.close()
	// Logging in needs a deep stack. On a goroutine of its own, it leaves the session's small while idle.
	loggedIn := make(chan error)
	go func() { loggedIn <- s.guarded(s.login) }()
	err, command := <-loggedIn, s.command
	for err == nil {
		if _, _, err = s.client.Peek(); err == nil {
			err = s.guarded(command)
		}
	}
}

// guarded runs one exchange with the client, and returns an error if it is the last.
func (s *session) guarded(exchange func() error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		// One session's bug must not drop every other client of the gateway.
		if cause := recover(); cause != nil {
			slog.Error("closing a session after a panic", "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("panic")
		}
	}()
	if s.closed.Load() {
		return net.ErrClosed
	}
	if err = s.answer(exchange()); err == nil {
		err = s.client.Flush()
	}
	s.activeAt = clock()
	s.rest()
	return err
}

// answer tells the client of an error, and returns it if it ends the session.
func (s *session) answer(err error) error {
	if err == nil {
		return nil
	}
	if reply := refusal(err); reply != nil {
		s.client.WritePacket(reply.Append(nil))
		if reply != s.reply.serverError {
			s.diagnostics = [][]wire.Value{condition("Error", reply)}
		}
		return nil
	}
	if last, ok := errors.AsType[fatal](err); ok {
		s.tell(last.reply)
	}
	return err
}

// tell sends a last error.
func (s *session) tell(reply *wire.Error) {
	_ = s.socket.SetWriteDeadline(time.Now().Add(time.Second))
	s.client.WritePacket(reply.Append(nil))
	_ = s.client.Flush()
}

// rest gives up what an idle session does not need.
func (s *session) rest() {
	s.leaveIfDone()
	s.statement, s.reply.statement = sqlscan.Statement{}, nil
	s.client.Release()
	for _, l := range s.links {
		l.Wire().Release()
	}
}

// disposable reports whether closing the session loses nothing that a client would not rebuild on a new connection.
func (s *session) disposable() bool {
	for _, l := range s.links {
		if len(l.objects)+len(l.locks)+l.cursors > 0 {
			return false
		}
	}
	return !s.holding()
}

// interrupt ends the session from any goroutine.
func (s *session) interrupt() {
	s.closed.Store(true)
	_ = s.socket.Close()
	s.cancelWait()
	if conn := s.running.Load(); conn != nil {
		conn.Interrupt()
	}
}

func (s *session) cancelWait() {
	if cancel := s.waiting.Load(); cancel != nil {
		(*cancel)(errInterrupted)
	}
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed.Store(true)
	s.closeLinks()
	s.chargePrepared(-s.preparedBytes)
}
