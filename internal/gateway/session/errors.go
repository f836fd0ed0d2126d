package session

import (
	"errors"

	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// A *wire.Error fails one statement. Any other error ends the session.

// fatal is an error that the client is told before its connection is closed.
type fatal struct{ reply *wire.Error }

func (f fatal) Error() string { return f.reply.Error() }

// refusal returns err if it fails only the statement, and otherwise nil.
func refusal(err error) *wire.Error {
	reply, _ := errors.AsType[*wire.Error](err)
	return reply
}

// Error numbers that the gateway acts on.
const (
	codeShuttingDown   = 1053
	codeIdleTimeout    = 4031
	codeOutcomeUnknown = 2013
)

var (
	errTooManyConnections = wire.Errorf(1040, "08004", "Too many connections: this gateway is at spec.gateway.maxConnections")
	errTooManyHeld        = wire.Errorf(1297, "HY000", "Too many statements are waiting for a storage node; this one was not run")
	errLoginTimeout       = wire.Errorf(1159, "08S01", "The login took too long")
	errBadHandshake       = wire.Errorf(1043, "08S01", "Bad handshake: the gateway needs protocol 4.1 with authentication plugins, and no compression")
	errLocked             = wire.Errorf(3032, "HY000", "The cluster is locked (spec.locked) and takes no client traffic")
	errStopping           = wire.Errorf(codeShuttingDown, "08S01", "This gateway is stopping; the statement was not run, so connect again")
	errUnknownCommand     = wire.Errorf(1047, "08S01", "Unknown command")
	errMalformed          = wire.Errorf(1835, "HY000", "Malformed communication packet.")
	errPacketTooLarge     = wire.Errorf(1153, "08S01", "Got a packet bigger than 'max_allowed_packet' bytes")
	errNoMemory           = wire.Errorf(1041, "HY000", "The gateway is holding too many large statements; this one was not run")
	errNoDatabase         = wire.Errorf(1046, "3D000", "No database selected")
	errInterrupted        = wire.Errorf(1317, "70100", "Query execution was interrupted")
	errTablesLocked       = wire.Errorf(1192, "HY000", "Can't execute the given command because you have active locked tables or an active transaction")
)

func unsupported(reason string) *wire.Error {
	return wire.Errorf(1235, "42000", "Refused by the gateway: %s", reason)
}

func spanning(what, a, b string) *wire.Error {
	return wire.Errorf(1235, "42000", "This %s uses databases '%s' and '%s', which may be on different storage nodes. "+
		"To use them together, list both in one group of spec.storage.colocate", what, a, b)
}

func unavailable(cause error) *wire.Error {
	return wire.Errorf(1297, "HY000", "The statement was not run: %v", cause)
}

func deniedDatabase(user, database string) *wire.Error {
	return wire.Errorf(1044, "42000", "Access denied for user '%s'@'%%' to database '%s'", user, database)
}

// stateLost closes a session that cannot go on as it was.
func stateLost(store, what string) error {
	return fatal{wire.Errorf(1152, "08S01", "Connection closed: its server on %s changed, and %s. The statement was not run", store, what)}
}

// outcomeUnknown has the number that clients give a lost connection, since it means the same.
func outcomeUnknown(store string) error {
	return fatal{wire.Errorf(codeOutcomeUnknown, "08S01", "Lost connection to MySQL server during query, on %s: it may or may not have taken effect", store)}
}
