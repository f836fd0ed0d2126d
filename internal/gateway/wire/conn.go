package wire

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

// MaxPayload is the size of a packet that another packet continues.
const MaxPayload = 1<<24 - 1

const (
	headerSize = 4
	// idleBuffer is all that a connection keeps between commands.
	idleBuffer = 2 << 10
	// busyBuffer is borrowed while a command or its reply flows.
	busyBuffer = 64 << 10
)

// ErrTooLarge means that a message is longer than its reader allows.
var ErrTooLarge = errors.New("message too large")

var buffers = sync.Pool{New: func() any { return new([busyBuffer]byte) }}

// Conn frames packets on a connection. A write error is kept, and returned by Flush.
type Conn struct {
	net.Conn
	// Seq is the sequence number of the next packet.
	Seq byte
	// Downstream, if set, is flushed before each read that may wait, so that results stream.
	Downstream *Conn

	buffer, unread []byte
	idle           []byte
	borrowedIn     *[busyBuffer]byte
	// full is true if the last read filled the buffer, so that more is likely to follow.
	full bool

	out         []byte
	borrowedOut *[busyBuffer]byte
	held        bool
	writeErr    error
	// These live here so that writing allocates nothing.
	nextHeader [headerSize]byte
	command    [1]byte
}

// NewConn wraps conn.
func NewConn(conn net.Conn) *Conn { return &Conn{Conn: conn} }

// borrow makes reads use a large buffer until Release.
func (c *Conn) borrow() {
	if c.borrowedIn == nil {
		c.borrowedIn = buffers.Get().(*[busyBuffer]byte)
		c.buffer = c.borrowedIn[:]
		c.unread = c.buffer[:copy(c.buffer, c.unread)]
	}
}

// Release gives back the large buffers that hold nothing. Packets read before it are no longer valid.
func (c *Conn) Release() {
	c.full = false
	if c.borrowedIn != nil && len(c.unread) == 0 {
		buffers.Put(c.borrowedIn)
		c.borrowedIn, c.buffer, c.unread = nil, c.idle, nil
	}
	if c.borrowedOut != nil && len(c.out) == 0 {
		buffers.Put(c.borrowedOut)
		c.borrowedOut, c.out = nil, nil
	}
}

// Buffered reports whether bytes have arrived that nobody has read.
func (c *Conn) Buffered() bool { return len(c.unread) > 0 }

// fill waits until n bytes, at most busyBuffer, are unread.
func (c *Conn) fill(n int) error {
	if len(c.unread) >= n {
		return nil
	}
	if n > idleBuffer || c.full {
		c.borrow()
	} else if c.buffer == nil {
		c.idle = make([]byte, idleBuffer)
		c.buffer = c.idle
	}
	if c.Downstream != nil {
		if err := c.Downstream.Flush(); err != nil {
			return err
		}
	}
	have := copy(c.buffer, c.unread)
	read, err := io.ReadAtLeast(c.Conn, c.buffer[have:], n-have)
	c.unread, c.full = c.buffer[:have+read], have+read == len(c.buffer)
	return err
}

func payloadSize(header []byte) int { return int(header[0]) | int(header[1])<<8 | int(header[2])<<16 }

// Peek waits for the next packet, and returns its size and first byte without consuming it.
func (c *Conn) Peek() (size int, first byte, err error) {
	if err := c.fill(headerSize); err != nil {
		return 0, 0, err
	}
	if size = payloadSize(c.unread); size == 0 {
		return 0, 0, nil
	}
	if err := c.fill(headerSize + 1); err != nil {
		return 0, 0, err
	}
	return size, c.unread[headerSize], nil
}

func (c *Conn) header() (size int, err error) {
	if err := c.fill(headerSize); err != nil {
		return 0, err
	}
	size, c.Seq = payloadSize(c.unread), c.unread[3]+1
	c.unread = c.unread[headerSize:]
	return size, nil
}

// Shared reports whether a message of this size lies in the connection's buffer, and so is valid only until the next read.
func Shared(size int) bool { return size <= busyBuffer }

// ReadMessage reads one packet and those that continue it, up to limit bytes in all.
func (c *Conn) ReadMessage(limit int) ([]byte, error) {
	var parts [][]byte
	for {
		size, err := c.header()
		if err != nil {
			return nil, err
		}
		if limit -= size; limit < 0 {
			return nil, ErrTooLarge
		}
		if parts == nil && Shared(size) {
			if err := c.fill(size); err != nil {
				return nil, err
			}
			message := c.unread[:size:size]
			c.unread = c.unread[size:]
			return message, nil
		}
		part := make([]byte, size)
		have := copy(part, c.unread)
		c.unread = c.unread[have:]
		if _, err := io.ReadFull(c.Conn, part[have:]); err != nil {
			return nil, err
		}
		if parts == nil && size < MaxPayload {
			return part, nil
		}
		if parts = append(parts, part); size < MaxPayload {
			return slices.Concat(parts...), nil
		}
	}
}

// CopyMessage streams one packet and those that continue it to another connection, and returns their size.
func (c *Conn) CopyMessage(to *Conn) (total int, err error) {
	for {
		size, err := c.header()
		if err != nil {
			return total, err
		}
		to.writeHeader(size)
		for left := size; left > 0; {
			if err := c.fill(1); err != nil {
				return total, err
			}
			n := min(left, len(c.unread))
			to.write(c.unread[:n])
			c.unread, left = c.unread[n:], left-n
		}
		if total += size; size < MaxPayload || to.writeErr != nil {
			return total, to.writeErr
		}
	}
}

// CopyRows streams packets to another connection, and stops before the one that ends a result.
func (c *Conn) CopyRows(to *Conn) error {
	for {
		// Whole rows in the buffer go in one piece, renumbered where they lie.
		data, end := c.unread, 0
		for end+headerSize < len(data) && data[end+headerSize] < HeaderEOF {
			next := end + headerSize + payloadSize(data[end:])
			if next > len(data) {
				break
			}
			data[end+3] = to.Seq
			to.Seq++
			end = next
		}
		to.write(data[:end])
		c.unread = data[end:]
		size, first, err := c.Peek()
		if err != nil || EndsRows(size, first) {
			return err
		}
		if _, err := c.CopyMessage(to); err != nil {
			return err
		}
	}
}

// EndsRows tells the end of a result from a row. A row starts with 0xfe only if its first value fills a whole packet.
func EndsRows(size int, first byte) bool {
	return first == HeaderError || first == HeaderEOF && size < MaxPayload
}

// Unframed returns the connection with its unread bytes put back, for a TLS handshake to take over.
func (c *Conn) Unframed() net.Conn {
	conn := &prefixed{Conn: c.Conn, prefix: slices.Clone(c.unread)}
	c.unread = nil
	return conn
}

type prefixed struct {
	net.Conn
	prefix []byte
}

func (p *prefixed) Read(to []byte) (int, error) {
	if len(p.prefix) == 0 {
		return p.Conn.Read(to)
	}
	n := copy(to, p.prefix)
	p.prefix = p.prefix[n:]
	return n, nil
}
