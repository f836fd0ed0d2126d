package wire

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// Socket is a TCP connection whose reads and writes skip the scheduler's
// bookkeeping for system calls that may block, which these never do.
type Socket struct {
	*net.TCPConn
	raw syscall.RawConn

	// The callbacks are made once, and take their arguments from here, so that I/O allocates nothing.
	read, write         func(fd uintptr) bool
	toRead, toWrite     []byte
	request             []byte
	readCount           int
	readErr, writeErrno syscall.Errno
}

// NewSocket wraps conn. One goroutine may read, and one write.
func NewSocket(conn *net.TCPConn) (*Socket, error) {
	raw, err := conn.SyscallConn()
	s := &Socket{TCPConn: conn, raw: raw}
	s.read, s.write = s.readOnce, s.writeAll
	return s, err
}

func transfer(call, fd uintptr, data []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), flags, 0, 0)
		if errno != syscall.EINTR {
			return int(n), errno
		}
	}
}

func (s *Socket) readOnce(fd uintptr) bool {
	if len(s.request) > 0 {
		// The poller is already listening, and no answer can come before its request, so a read now would only fail.
		n, errno := transfer(syscall.SYS_SENDTO, fd, s.request, syscall.MSG_NOSIGNAL)
		if errno == 0 {
			s.request = s.request[n:]
		}
		return len(s.request) > 0
	}
	s.readCount, s.readErr = transfer(syscall.SYS_RECVFROM, fd, s.toRead, 0)
	return s.readErr != syscall.EAGAIN
}

func (s *Socket) Read(to []byte) (int, error) {
	s.toRead = to
	err := s.raw.Read(s.read)
	s.toRead = nil
	if rest := s.request; err == nil && len(rest) > 0 {
		s.request = nil
		if _, err := s.Write(rest); err != nil {
			return 0, err
		}
		return s.Read(to)
	}
	switch {
	case err != nil:
		return 0, err
	case s.readErr != 0:
		return 0, os.NewSyscallError("read", s.readErr)
	case s.readCount == 0 && len(to) > 0:
		return 0, io.EOF
	}
	return s.readCount, nil
}

// ask makes the next Read write request first. The peer must be one that is silent until asked.
func (s *Socket) ask(request []byte) bool {
	s.request = request
	return true
}

func (s *Socket) writeAll(fd uintptr) bool {
	for len(s.toWrite) > 0 {
		n, errno := transfer(syscall.SYS_SENDTO, fd, s.toWrite, syscall.MSG_NOSIGNAL)
		if s.writeErrno = errno; errno != 0 {
			return errno != syscall.EAGAIN
		}
		s.toWrite = s.toWrite[n:]
	}
	return true
}

func (s *Socket) Write(data []byte) (int, error) {
	s.toWrite, s.writeErrno = data, 0
	err := s.raw.Write(s.write)
	n := len(data) - len(s.toWrite)
	s.toWrite = nil
	if err == nil && s.writeErrno != 0 {
		err = os.NewSyscallError("write", s.writeErrno)
	}
	return n, err
}

// Quiet reports whether the connection is open and has nothing to read. It does not wait.
func (s *Socket) Quiet() bool {
	var errno syscall.Errno
	err := s.raw.Control(func(fd uintptr) { _, errno = transfer(syscall.SYS_RECVFROM, fd, make([]byte, 1), syscall.MSG_PEEK) })
	return err == nil && errno == syscall.EAGAIN
}

// Cork keeps the last bytes written until Close, so that the peer gets them and the end of the stream together.
func (s *Socket) Cork() {
	_ = s.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK, 1) })
}
