package session

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"io"
	"time"
	"unsafe"

	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

const (
	// unaskedLimit is the size up to which a command is read without asking for max_allowed_packet.
	unaskedLimit = 2 << 20
	// largeCommandTime is how long a client may take to send a command that counts against the gateway's memory.
	largeCommandTime = 2 * time.Minute
)

// command reads and runs one command.
func (s *session) command() error {
	s.reply = reply{changes: s.reply.changes}
	size, _, err := s.client.Peek()
	if err != nil {
		return err
	}
	limit, weight := size, int64(0)
	if !wire.Shared(size) {
		if limit, weight, err = s.reserveMemory(size); err != nil {
			s.client.Seq = 1
			return err
		}
		defer func() { s.server.memory.Release(weight) }()
		_ = s.socket.SetReadDeadline(time.Now().Add(largeCommandTime))
	}
	packet, err := s.client.ReadMessage(limit)
	if !wire.Shared(size) {
		_ = s.socket.SetReadDeadline(time.Time{})
		// Only now is the size known.
		surplus := max(weight-int64(len(packet)), 0)
		s.server.memory.Release(surplus)
		weight -= surplus
	}
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		return fatal{errPacketTooLarge}
	case err != nil:
		return err
	case len(packet) == 0:
		return errUnknownCommand
	}
	command := packet[0]
	err = s.dispatch(packet)
	if s.server.draining.Load() && err == nil && (command == wire.ComQuery || command == wire.ComStmtExecute) && s.disposable() {
		// The reply and the end of the stream arrive together, so a pool sees that the connection is gone before it uses it again.
		s.socket.Cork()
		return errors.Join(s.client.Flush(), io.EOF)
	}
	return err
}

// reserveMemory returns how long a command that begins with a packet of this size may be, and what was reserved for it.
func (s *session) reserveMemory(size int) (limit int, weight int64, err error) {
	ctx, cancel := context.WithTimeout(s.server.ctx, s.server.Limits.HoldTime)
	defer cancel()
	limit = size
	if size > unaskedLimit {
		allowed, err := s.maxAllowedPacket(ctx)
		if err != nil {
			return 0, 0, fatal{unavailable(err)}
		}
		if limit = min(size, allowed); size == wire.MaxPayload {
			limit = allowed
		}
	}
	weight = int64(min(limit, s.server.Limits.LargeBytes))
	if s.server.memory.Acquire(ctx, weight) != nil {
		return 0, 0, fatal{errNoMemory}
	}
	return limit, weight, nil
}

// argument returns what follows a command's first byte. A large packet has memory of its own, and is not copied.
func argument(packet []byte) string {
	if wire.Shared(len(packet)) {
		return string(packet[1:])
	}
	return unsafe.String(&packet[1], len(packet)-1)
}

func (s *session) dispatch(packet []byte) error {
	// The first three commands have no reply, not even an error.
	switch packet[0] {
	case wire.ComQuit:
		return io.EOF
	case wire.ComStmtClose:
		s.closeStatement(packet)
		return nil
	case wire.ComStmtLongData:
		s.sendLongData(packet)
		return nil
	}
	if s.broken != nil {
		return s.broken
	}
	switch packet[0] {
	case wire.ComQuery:
		return s.query(argument(packet))
	case wire.ComStmtExecute:
		return s.execute(packet)
	case wire.ComInitDB:
		return s.initDB(argument(packet))
	case wire.ComChangeUser:
		return s.changeUser(packet)
	}
	if s.server.Cluster.View().Settings.Locked {
		return errLocked
	}
	switch packet[0] {
	case wire.ComStmtPrepare:
		return s.prepare(argument(packet))
	case wire.ComStmtFetch:
		return s.fetch(packet)
	case wire.ComStmtReset:
		return s.resetStatement(packet)
	case wire.ComResetConnection:
		return s.reset()
	case wire.ComProcessKill:
		return s.processKill(packet)
	case wire.ComSetOption:
		return s.setOption(packet)
	case wire.ComPing:
		return s.forward(packet, sqlscan.Statement{Kind: sqlscan.Show}, backend.Results)
	case wire.ComStatistics:
		return s.forward(packet, sqlscan.Statement{Kind: sqlscan.Show}, backend.Text)
	case wire.ComFieldList:
		return s.forward(packet, sqlscan.Statement{Kind: sqlscan.Show, UsesDefault: true}, backend.Rows)
	}
	return errUnknownCommand
}

// forward sends a command as it is, to where a statement like stmt would go.
func (s *session) forward(packet []byte, stmt sqlscan.Statement, shape backend.Shape) error {
	return s.run(&request{Statement: &stmt, database: s.database}, func(l *link, _ string) error {
		l.Wire().WriteCommand(packet[0], argument(packet))
		return s.relay(l, shape)
	})
}

func (s *session) setOption(packet []byte) error {
	const multiStatementsOff = 1
	if len(packet) < 3 || binary.LittleEndian.Uint16(packet[1:]) > multiStatementsOff {
		return errUnknownCommand
	}
	s.mode.Multi = packet[1] != multiStatementsOff
	s.send(wire.OK{Header: wire.HeaderEOF, Status: s.state.status})
	return nil
}

// reset clears the session on one server, and closes its other links.
func (s *session) reset() error {
	s.tx, s.statements, s.named, s.longData, s.counted = transaction{}, nil, nil, 0, nil
	s.chargePrepared(-s.preparedBytes)
	s.state = state{role: s.state.role, version: s.state.version + 1}
	s.keepOnly(s.current)
	if s.current != nil {
		s.current.leftovers, s.current.statements, s.current.named = leftovers{}, nil, nil
	}
	return s.run(&request{Statement: &sqlscan.Statement{Kind: sqlscan.Set}, database: s.database}, func(l *link, _ string) error {
		_, err := l.Command(wire.ComResetConnection, "")
		if err == nil {
			// A reset goes back to the server's character sets, while a new link would have those of the login.
			err = s.adopt(l, "character_set_client", "character_set_results")
		}
		if err != nil {
			return stateLost(l.Tenure.Store.Name, "it could not be reset")
		}
		s.sendOK()
		return nil
	})
}

// maxAllowedPacket asks a node, since the setting can change at any time.
func (s *session) maxAllowedPacket(ctx context.Context) (limit int, err error) {
	store, err := s.home(s.server.Cluster.View())
	if err != nil {
		return 0, err
	}
	err = store.Retry(ctx, func(db *sql.DB) error {
		return db.QueryRowContext(ctx, "SELECT @@GLOBAL.max_allowed_packet").Scan(&limit)
	})
	return limit, err
}
