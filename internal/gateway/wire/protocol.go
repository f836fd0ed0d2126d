// Package wire reads and writes the MySQL client/server protocol, for both of a gateway's sides.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Capability is a set of protocol features.
type Capability uint32

// The capabilities that the gateway knows.
const (
	LongPassword     Capability = 1 << 0
	FoundRows        Capability = 1 << 1
	LongFlag         Capability = 1 << 2
	ConnectWithDB    Capability = 1 << 3
	Compress         Capability = 1 << 5
	ODBC             Capability = 1 << 6
	LocalFiles       Capability = 1 << 7
	IgnoreSpace      Capability = 1 << 8
	Protocol41       Capability = 1 << 9
	Interactive      Capability = 1 << 10
	SSL              Capability = 1 << 11
	IgnoreSigpipe    Capability = 1 << 12
	Transactions     Capability = 1 << 13
	SecureConnection Capability = 1 << 15
	MultiStatements  Capability = 1 << 16
	MultiResults     Capability = 1 << 17
	PSMultiResults   Capability = 1 << 18
	PluginAuth       Capability = 1 << 19
	ConnectAttrs     Capability = 1 << 20
	LongAuthData     Capability = 1 << 21
	ExpiredPasswords Capability = 1 << 22
	SessionTrack     Capability = 1 << 23
	DeprecateEOF     Capability = 1 << 24

	// Supported is what the gateway offers to clients.
	Supported = LongPassword | FoundRows | LongFlag | ConnectWithDB | ODBC | LocalFiles | IgnoreSpace | Protocol41 |
		Interactive | SSL | IgnoreSigpipe | Transactions | SecureConnection | MultiStatements | MultiResults |
		PSMultiResults | PluginAuth | ConnectAttrs | LongAuthData | ExpiredPasswords | SessionTrack | DeprecateEOF
)

// Status is the server's status in an OK or EOF packet.
type Status uint16

// The status flags that the gateway reads or sets.
const (
	InTransaction         Status = 1 << 0
	Autocommit            Status = 1 << 1
	MoreResults           Status = 1 << 3
	CursorExists          Status = 1 << 6
	LastRowSent           Status = 1 << 7
	NoBackslashEscapes    Status = 1 << 9
	InReadOnlyTransaction Status = 1 << 13
	StateChanged          Status = 1 << 14

	// SessionStatus are the flags that describe the session and not one reply.
	SessionStatus = InTransaction | Autocommit | NoBackslashEscapes | InReadOnlyTransaction
)

// The first byte of each command.
const (
	ComQuit            = 0x01
	ComInitDB          = 0x02
	ComQuery           = 0x03
	ComFieldList       = 0x04
	ComStatistics      = 0x09
	ComProcessKill     = 0x0c
	ComPing            = 0x0e
	ComChangeUser      = 0x11
	ComStmtPrepare     = 0x16
	ComStmtExecute     = 0x17
	ComStmtLongData    = 0x18
	ComStmtClose       = 0x19
	ComStmtReset       = 0x1a
	ComSetOption       = 0x1b
	ComStmtFetch       = 0x1c
	ComResetConnection = 0x1f
)

// The first byte of each kind of reply.
const (
	HeaderOK        = 0x00
	HeaderMoreAuth  = 0x01
	HeaderLocalFile = 0xfb
	HeaderEOF       = 0xfe
	HeaderError     = 0xff
)

// ErrMalformed means that a packet does not have the form that the protocol gives it.
var ErrMalformed = errors.New("malformed packet")

// Error is a MySQL error.
type Error struct {
	Code    uint16
	State   string
	Message string
}

// Errorf makes a MySQL error.
func Errorf(code uint16, state, format string, args ...any) *Error {
	return &Error{Code: code, State: state, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("error %d (%s): %s", e.Code, e.State, e.Message) }

// Append encodes the error as a packet.
func (e *Error) Append(to []byte) []byte {
	to = binary.LittleEndian.AppendUint16(append(to, HeaderError), e.Code)
	return append(append(append(to, '#'), e.State...), e.Message...)
}

// ParseError decodes an error packet. One that is sent in place of a greeting has no SQL state.
func ParseError(packet []byte) *Error {
	r := reader{data: packet}
	r.skip(1)
	e := &Error{Code: r.uint16(), State: "HY000"}
	if len(r.data) >= 6 && r.data[0] == '#' {
		e.State = string(r.take(6)[1:])
	}
	e.Message = string(r.data)
	return e
}
