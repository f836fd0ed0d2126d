package backend

import (
	"errors"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// maxReply bounds a packet that the gateway reads for itself. Those that it relays have no limit.
const maxReply = 64 << 20

// Wire is where the next command is written. Reading a reply sends it.
func (c *Conn) Wire() *wire.Conn { return c.wire }

// Closed reports whether Close or Abort was called.
func (c *Conn) Closed() bool { return c.closed }

// Close says goodbye, so that the server does not count an aborted connection.
func (c *Conn) Close() {
	if !c.closed {
		_ = c.socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		c.wire.WriteCommand(wire.ComQuit, "")
		_ = c.wire.Flush()
		c.Abort()
	}
}

// Abort closes a connection that may be in the middle of a reply.
func (c *Conn) Abort() {
	c.closed = true
	c.forget()
	_ = c.socket.Close()
}

// Interrupt makes all I/O fail. Unlike the other methods, any goroutine may call it.
func (c *Conn) Interrupt() { _ = c.socket.Close() }

// SetDeadline bounds all I/O.
func (c *Conn) SetDeadline(t time.Time) { _ = c.socket.SetDeadline(t) }

// Check finds out, without waiting, whether the server has closed an idle connection. If it said why, that is the error.
func (c *Conn) Check() error {
	if !c.wire.Buffered() && c.socket.Quiet() {
		return nil
	}
	c.SetDeadline(time.Now().Add(50 * time.Millisecond))
	_, err := c.read()
	c.Abort()
	return errors.Join(err, errors.New("the server closed the connection"))
}

// read returns the next packet, which is not empty and not an error.
func (c *Conn) read() ([]byte, error) {
	if err := c.wire.Flush(); err != nil {
		return nil, err
	}
	packet, err := c.wire.ReadMessage(maxReply)
	switch {
	case err != nil:
		return nil, err
	case len(packet) == 0:
		return nil, wire.ErrMalformed
	case packet[0] == wire.HeaderError:
		return nil, wire.ParseError(packet)
	}
	return packet, nil
}

func (c *Conn) parseOK(packet []byte) (wire.OK, error) {
	ok, err := wire.ParseOK(packet, c.caps)
	if err == nil {
		c.Status = ok.Status
	}
	return ok, err
}

// Command runs a command whose answer is OK or an error. The result is valid until the next command.
func (c *Conn) Command(command byte, argument string) (wire.OK, error) {
	c.wire.WriteCommand(command, argument)
	packet, err := c.read()
	if err != nil {
		return wire.OK{}, err
	}
	if packet[0] != wire.HeaderOK {
		return wire.OK{}, wire.ErrMalformed
	}
	return c.parseOK(packet)
}

// Exec runs a statement that returns no rows.
func (c *Conn) Exec(sql string) error {
	_, err := c.Command(wire.ComQuery, sql)
	return err
}

// Result is a text result that the gateway asked for.
type Result struct {
	Columns []wire.Column
	Rows    [][]wire.Value
}

// Query runs a statement that returns one result. Past limit bytes of rows it reads on to the end, and returns ErrResultTooLarge.
func (c *Conn) Query(sql string, limit int) (Result, error) {
	c.wire.WriteCommand(wire.ComQuery, sql)
	var result Result
	packet, err := c.read()
	if err != nil {
		return result, err
	}
	count, err := wire.ParseColumnCount(packet)
	if err != nil || count == 0 {
		return result, wire.ErrMalformed
	}
	result.Columns = make([]wire.Column, count)
	for i := range result.Columns {
		if packet, err = c.read(); err == nil {
			result.Columns[i], err = wire.ParseColumn(packet)
		}
		if err != nil {
			return result, err
		}
	}
	if c.caps&wire.DeprecateEOF == 0 {
		if _, err := c.read(); err != nil {
			return result, err
		}
	}
	for {
		if packet, err = c.read(); err != nil {
			return result, err
		}
		if wire.EndsRows(min(len(packet), wire.MaxPayload), packet[0]) {
			if _, err = c.parseOK(packet); err == nil && limit < 0 {
				err = ErrResultTooLarge
			}
			return result, err
		}
		if limit -= len(packet); limit >= 0 {
			row, err := wire.ParseRow(packet, count)
			if err != nil {
				return result, err
			}
			result.Rows = append(result.Rows, row)
		}
	}
}

// ErrResultTooLarge leaves the connection usable.
var ErrResultTooLarge = wire.Errorf(1104, "42000", "the answer is too large for the gateway to collect")

// Prepare prepares a statement. It relays the definitions of its parameters and
// columns to client, if that is not nil, under the id by which the client knows it.
func (c *Conn) Prepare(sql string, client *wire.Conn, clientID uint32) (wire.Prepared, error) {
	c.wire.WriteCommand(wire.ComStmtPrepare, sql)
	packet, err := c.read()
	if err != nil {
		return wire.Prepared{}, err
	}
	prepared, err := wire.ParsePrepared(packet)
	if err != nil {
		return prepared, err
	}
	if client != nil {
		renamed := prepared
		renamed.ID = clientID
		client.WritePacket(renamed.Append(nil))
	}
	for _, count := range []int{int(prepared.Params), int(prepared.Columns)} {
		if count > 0 && c.caps&wire.DeprecateEOF == 0 {
			count++
		}
		for range count {
			if packet, err = c.read(); err != nil {
				return prepared, err
			}
			if client != nil {
				client.WritePacket(packet)
			}
		}
	}
	return prepared, nil
}

// CloseStatement frees a prepared statement. The server does not answer.
func (c *Conn) CloseStatement(id uint32) {
	c.wire.Seq = 0
	c.wire.WritePacket(wire.AppendID(nil, wire.ComStmtClose, id))
	_ = c.wire.Flush() // the next command reports a failure
}
