package backend

import (
	"errors"

	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// ErrClientGone means that relaying failed on the client's side.
var ErrClientGone = errors.New("the client has gone")

// Receiver is the session to which a reply is relayed.
type Receiver interface {
	// Conclude writes a packet that ends a result or a statement to the client.
	Conclude(ok wire.OK) error
}

// Shape is the form that a reply takes.
type Shape uint8

const (
	// Results is any number of results, and then OK.
	Results Shape = iota
	// Rows is packets up to an EOF, as after COM_STMT_FETCH and COM_FIELD_LIST.
	Rows
	// Text is one packet.
	Text
)

// Relay sends the queued command and streams its reply to client. An error from the server ends the reply, and is returned and not relayed.
func (c *Conn) Relay(shape Shape, client *wire.Conn, to Receiver) error {
	c.wire.Downstream = client
	err := c.wire.Ask()
	if err == nil {
		err = c.relay(shape, client, to)
	}
	c.wire.Downstream = nil
	c.wire.Release()
	if err != nil && client.WriteFailed() {
		return ErrClientGone
	}
	return err
}

func (c *Conn) relay(shape Shape, client *wire.Conn, to Receiver) error {
	if shape == Rows {
		return c.relayRows(client, to)
	}
	for {
		packet, err := c.read()
		if err != nil {
			return err
		}
		switch {
		case shape == Text:
			client.WritePacket(packet)
			return nil
		case packet[0] == wire.HeaderLocalFile:
			client.WritePacket(packet)
			if err := c.relayFile(client); err != nil {
				return err
			}
			continue
		case packet[0] == wire.HeaderOK:
			err = c.conclude(packet, to)
		default:
			err = c.relayResult(packet, client, to)
		}
		if err != nil || c.Status&wire.MoreResults == 0 {
			return err
		}
	}
}

func (c *Conn) conclude(packet []byte, to Receiver) error {
	ok, err := c.parseOK(packet)
	if err != nil {
		return err
	}
	return to.Conclude(ok)
}

func (c *Conn) relayResult(first []byte, client *wire.Conn, to Receiver) error {
	client.WritePacket(first)
	// Column definitions pass like rows, and end with an EOF of their own unless the client does without.
	if err := c.relayRows(client, to); err != nil || c.caps&wire.DeprecateEOF != 0 || c.Status&wire.CursorExists != 0 {
		return err
	}
	return c.relayRows(client, to)
}

func (c *Conn) relayRows(client *wire.Conn, to Receiver) error {
	if err := c.wire.CopyRows(client); err != nil {
		return err
	}
	packet, err := c.read()
	if err != nil {
		return err
	}
	return c.conclude(packet, to)
}

// relayFile streams LOAD DATA LOCAL's file from the client, up to the empty packet that ends it.
func (c *Conn) relayFile(client *wire.Conn) error {
	if err := client.Flush(); err != nil {
		return err
	}
	for {
		size, err := client.CopyMessage(c.wire)
		switch {
		case err != nil && !c.wire.WriteFailed():
			return ErrClientGone
		case err != nil || size == 0:
			return err
		}
	}
}
