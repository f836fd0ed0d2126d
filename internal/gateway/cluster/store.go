package cluster

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/route"
)

// Store is a storage node or the metadata store, as this gateway uses it.
type Store struct {
	Name string

	route  *route.Store
	tls    *tls.Config
	ctx    context.Context
	remove context.CancelFunc
	since  time.Time

	tenure atomic.Pointer[Tenure]
	// accounts is the version of the account log that the store is known to have.
	accounts atomic.Int64
	// applying admits one caller to apply the account log.
	applying chan struct{}
	mu       sync.Mutex
}

// Tenure is the time for which one server is a store's primary.
type Tenure struct {
	*route.Primary
	Store *Store
	// Alive ends when the server is deposed without a handover, or the store leaves the cluster.
	Alive context.Context
	// Control is connected as the system account.
	Control *sql.DB

	// checked is true once the server's accounts have been looked at.
	checked atomic.Bool
}

// Over reports whether sessions must leave the server.
func (t *Tenure) Over() bool { return t.Replaced() || t.Alive.Err() != nil }

// Removed reports whether the store has left the cluster.
func (s *Store) Removed() bool { return s.ctx.Err() != nil }

// Peek returns the serving primary, or nil if Enter would wait for one.
func (s *Store) Peek() *Tenure {
	if primary := s.route.Peek(); primary != nil {
		return s.tenureOf(primary)
	}
	return nil
}

// TryEnter is Enter for a caller that must not wait. It returns nil if Enter would.
func (s *Store) TryEnter(view *View) *Tenure {
	if !s.hasAccounts(view) {
		return nil
	}
	primary, err := s.route.Enter(expired)
	if err != nil {
		return nil
	}
	return s.tenureOf(primary)
}

var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Enter waits for a primary that has the view's accounts. Until Leave, a switchover waits for the caller.
func (s *Store) Enter(ctx context.Context, view *View) (*Tenure, error) {
	if !s.hasAccounts(view) {
		if err := s.retry(ctx, func(t *Tenure) error { return t.applyAccounts(ctx, view) }); err != nil {
			return nil, err
		}
	}
	primary, err := s.route.Enter(ctx)
	if err != nil {
		return nil, err
	}
	return s.tenureOf(primary), nil
}

// Leave ends what Enter began.
func (s *Store) Leave() { s.route.Leave() }

func (s *Store) tenureOf(primary *route.Primary) *Tenure {
	if t := s.tenure.Load(); t != nil && t.Primary == primary {
		return t
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.tenure.Load()
	if last != nil && last.Primary == primary {
		return last
	}
	alive, cancel := context.WithCancel(s.ctx)
	t := &Tenure{Primary: primary, Store: s, Alive: alive}
	t.Control = mysql.Open(primary.AdminAddr, s.tls, func(ctx context.Context, _, addr string) (net.Conn, error) { return t.dial(ctx, addr) })
	t.Control.SetMaxIdleConns(4)
	t.Control.SetConnMaxIdleTime(time.Minute)
	go t.watch(cancel)
	if !primary.Replaced() {
		s.tenure.Store(t)
	}
	return t
}

// watch breaks off the tenure's connections when it is lost, or some time after a clean handover.
func (t *Tenure) watch(end context.CancelFunc) {
	defer t.Control.Close()
	defer end()
	const linger = time.Minute
	for last := false; !last; {
		last = t.Replaced()
		select {
		case <-t.Lost():
			return
		case <-t.Alive.Done():
			return
		case <-time.After(linger):
		}
	}
}

// tenureConn is a connection that is closed when its tenure ends.
type tenureConn struct {
	*net.TCPConn
	forget func() bool
}

func (c *tenureConn) Close() error {
	c.forget()
	return c.TCPConn.Close()
}

func (t *Tenure) dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, forget, err := t.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return &tenureConn{TCPConn: conn, forget: forget}, nil
}

// Dial opens a connection that is closed when the tenure ends. Whoever closes it sooner calls forget.
func (t *Tenure) Dial(ctx context.Context, addr string) (conn *net.TCPConn, forget func() bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.Alive, cancel)()
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	return dialed.(*net.TCPConn), context.AfterFunc(t.Alive, func() { _ = dialed.Close() }), nil
}

// serving waits for a primary whose lease runs. It does not wait out a hold,
// because the caller may be part of a statement that the hold is draining.
func (s *Store) serving(ctx context.Context) (*Tenure, error) {
	if t := s.tenure.Load(); t != nil && t.Serving() {
		return t, nil
	}
	primary, err := s.route.Current(ctx)
	if err != nil {
		return nil, err
	}
	return s.tenureOf(primary), nil
}

// Retry runs do, which must be safe to repeat, on the store's primary until ctx ends or a server gives a final answer.
func (s *Store) Retry(ctx context.Context, do func(*sql.DB) error) error {
	return s.retry(ctx, func(t *Tenure) error { return do(t.Control) })
}

func (s *Store) retry(ctx context.Context, do func(*Tenure) error) error {
	for {
		t, err := s.serving(ctx)
		if err != nil {
			return err
		}
		if err = do(t); err == nil || !passing(err) {
			return err
		}
		if !Sleep(ctx, RetryInterval) {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
}
