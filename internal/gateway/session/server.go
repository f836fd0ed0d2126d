// Package session serves SQL clients. A session logs its client in, sends each statement
// to the node that holds its database, and carries its state from one server to the next.
package session

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// Limits bound what clients can hold of a gateway.
type Limits struct {
	// Connections applies unless the cluster's settings give a number.
	Connections int
	// LoginTime is how long a client may take to present its password.
	LoginTime time.Duration
	// HoldTime is how long a statement waits for a primary, and Held is how many may wait.
	HoldTime time.Duration
	Held     int
	// LargeBytes is how much is kept at once of commands that exceed a connection's buffer.
	LargeBytes int
	// The most text of prepared statements that a session, and all sessions together, may keep.
	SessionPreparedBytes, PreparedBytes int
}

// DefaultLimits are those of a gateway in a cluster.
var DefaultLimits = Limits{
	Connections: 10000, LoginTime: 10 * time.Second, HoldTime: 20 * time.Second, Held: 4096,
	LargeBytes: 128 << 20, SessionPreparedBytes: 128 << 20, PreparedBytes: 256 << 20,
}

// Peers are the cluster's other gateways.
type Peers interface {
	// Kill passes the request to the gateway that has the connection.
	Kill(ctx context.Context, slot int, request KillRequest) error
	Processes(ctx context.Context) ([]Process, error)
	// Refresh returns once those that answer have the latest metadata.
	Refresh(ctx context.Context)
}

// Options are a server's dependencies.
type Options struct {
	Cluster *cluster.Cluster
	Peers   Peers
	// ClientTLS serves clients. BackendTLS verifies nodes, and must present no certificate.
	ClientTLS, BackendTLS *tls.Config
	LoginKey              *rsa.PrivateKey
	Audit                 io.Writer
	Limits                Limits
}

// Server holds the sessions of one gateway.
type Server struct {
	Options
	ctx        context.Context
	publicKey  []byte
	passwords  passwordCache
	auditLog   auditLog
	memory     *semaphore.Weighted
	consulting *semaphore.Weighted
	// version is the one that a node last announced.
	version       atomic.Pointer[string]
	held          atomic.Int64
	draining      atomic.Bool
	preparedBytes atomic.Int64

	mu       sync.Mutex
	sessions map[uint32]*session
	counter  uint32
}

// NewServer returns a server that works until ctx ends.
func NewServer(ctx context.Context, options Options) (*Server, error) {
	publicKey, err := wire.EncodePublicKey(&options.LoginKey.PublicKey)
	if err != nil {
		return nil, err
	}
	s := &Server{
		Options: options, ctx: ctx, publicKey: publicKey, auditLog: auditLog{to: options.Audit},
		memory: semaphore.NewWeighted(int64(options.Limits.LargeBytes)), consulting: semaphore.NewWeighted(maxConsulting),
		sessions: map[uint32]*session{}, counter: rand.Uint32(),
	}
	go s.sweep()
	return s, nil
}

// Serve runs one client's session, and closes conn.
func (s *Server) Serve(conn *net.TCPConn) {
	defer conn.Close()
	socket, err := wire.NewSocket(conn)
	if err != nil {
		return
	}
	session := &session{server: s, socket: socket, client: wire.NewConn(socket), address: conn.RemoteAddr().(*net.TCPAddr)}
	if !s.add(session) {
		session.tell(errTooManyConnections)
		return
	}
	defer s.remove(session)
	session.serve()
}

// slotShift puts the gateway's slot above a counter in a connection id, which stays below 2^31 for drivers that read it as signed.
const slotShift = 22

func (s *Server) add(session *session) bool {
	limit := s.Cluster.View().Settings.MaxConnections
	if limit <= 0 {
		limit = s.Limits.Connections
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= min(limit, 1<<(slotShift-1)) {
		return false
	}
	for session.id == 0 || s.sessions[session.id] != nil {
		s.counter++
		session.id = uint32(s.Cluster.Slot())<<slotShift | s.counter&(1<<slotShift-1)
	}
	s.sessions[session.id] = session
	return true
}

func (s *Server) remove(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.id)
}

func (s *Server) all() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.sessions))
}
