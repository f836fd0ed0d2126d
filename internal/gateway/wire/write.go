package wire

import "unsafe"

func (c *Conn) write(data []byte) {
	if c.borrowedOut == nil {
		c.borrowedOut = buffers.Get().(*[busyBuffer]byte)
		c.out = c.borrowedOut[:0]
	}
	if len(c.out)+len(data) > busyBuffer && !c.held {
		if c.Flush() != nil {
			return
		}
		if len(data) > busyBuffer {
			_, c.writeErr = c.Write(data)
			return
		}
	}
	c.out = append(c.out, data...)
}

func (c *Conn) writeHeader(size int) {
	c.nextHeader = [headerSize]byte{byte(size), byte(size >> 8), byte(size >> 16), c.Seq}
	c.write(c.nextHeader[:])
	c.Seq++
}

// WriteMessage queues the concatenation of head and body, split into packets as needed.
func (c *Conn) WriteMessage(head, body []byte) {
	for {
		size := min(len(head)+len(body), MaxPayload)
		c.writeHeader(size)
		fromHead := min(size, len(head))
		c.write(head[:fromHead])
		c.write(body[:size-fromHead])
		head, body = head[fromHead:], body[size-fromHead:]
		if size < MaxPayload {
			return
		}
	}
}

// WritePacket queues one message.
func (c *Conn) WritePacket(message []byte) { c.WriteMessage(message, nil) }

// WriteCommand queues a command, which begins a new exchange.
func (c *Conn) WriteCommand(command byte, argument string) {
	c.Seq, c.command[0] = 0, command
	// A statement can be as large as max_allowed_packet, so it is not copied.
	c.WriteMessage(c.command[:], unsafe.Slice(unsafe.StringData(argument), len(argument)))
}

// Flush sends what is queued, unless it is held.
func (c *Conn) Flush() error {
	if c.held {
		return c.writeErr
	}
	if len(c.out) > 0 && c.writeErr == nil {
		_, c.writeErr = c.Write(c.out)
	}
	c.out = c.out[:0]
	return c.writeErr
}

// Ask sends a queued command and waits for the first bytes of its answer, in one system call fewer than Flush and a read.
func (c *Conn) Ask() error {
	socket, plain := c.Conn.(*Socket)
	if plain && c.writeErr == nil && !c.Buffered() && len(c.out) <= len(c.idle) && socket.ask(c.idle[:len(c.out)]) {
		// The command waits where its answer will go, and the large buffer passes to the next session while it is still in the cache.
		copy(c.idle, c.out)
		c.out = c.out[:0]
	} else if err := c.Flush(); err != nil {
		return err
	}
	c.Release()
	return c.fill(headerSize)
}

// WriteFailed reports whether the connection has refused a write.
func (c *Conn) WriteFailed() bool { return c.writeErr != nil }

// Hold keeps back all that is queued from now on. The returned function ends that, and can take it back.
func (c *Conn) Hold() (end func(keep bool)) {
	queued, seq := len(c.out), c.Seq
	c.held = true
	return func(keep bool) {
		c.held = false
		if !keep {
			c.out, c.Seq = c.out[:queued], seq
		}
	}
}
