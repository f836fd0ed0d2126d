//go:build !linux

package wire

import (
	"errors"
	"net"
	"os"
	"time"
)

// Socket is a TCP connection. Gateways run on Linux; this version lets the code build elsewhere.
type Socket struct{ *net.TCPConn }

// NewSocket wraps conn.
func NewSocket(conn *net.TCPConn) (*Socket, error) { return &Socket{conn}, nil }

// Quiet reports whether the connection is open and has nothing to read. If not, it is of no further use.
func (s *Socket) Quiet() bool {
	_ = s.SetReadDeadline(time.Now().Add(50 * time.Microsecond))
	_, err := s.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && s.SetReadDeadline(time.Time{}) == nil
}

func (s *Socket) ask([]byte) bool { return false }

// Cork has no effect outside Linux.
func (s *Socket) Cork() {}
