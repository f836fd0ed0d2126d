// Package backend is a gateway's connection to one server on behalf of one
// client: it logs in with the client's password, and relays replies.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/shardwright/shardwright/internal/gateway/cluster"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// loginTimeout bounds one try, so that a server that hangs is tried again once it is replaced.
const loginTimeout = 5 * time.Second

// Credentials are what a client logged in with. The password is never written anywhere.
type Credentials struct {
	wire.Login
	Password string
	// TLS is nil if the client uses none. Mirroring it keeps the meaning of REQUIRE SSL.
	TLS *tls.Config
}

// Conn is a logged-in connection. A *wire.Error from a method is the server's answer, and any other error breaks the connection.
type Conn struct {
	Tenure *cluster.Tenure
	// Greeting holds the server's version and its id for this connection.
	Greeting wire.Greeting
	// Status is that of the latest reply.
	Status wire.Status

	wire   *wire.Conn
	socket *wire.Socket
	forget func() bool
	caps   wire.Capability
	closed bool
}

// Dial logs in to a primary.
func Dial(ctx context.Context, tenure *cluster.Tenure, credentials Credentials) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	tcp, forget, err := tenure.Dial(ctx, tenure.Addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{Tenure: tenure, forget: forget}
	c.socket, err = wire.NewSocket(tcp)
	c.wire = wire.NewConn(c.socket)
	if err == nil {
		stop := context.AfterFunc(ctx, c.Interrupt)
		if err = c.login(credentials); !stop() && err == nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		c.Abort()
		return nil, err
	}
	return c, nil
}

func (c *Conn) login(credentials Credentials) error {
	packet, err := c.read()
	if err != nil {
		return err
	}
	if c.Greeting, err = wire.ParseGreeting(packet); err != nil {
		return err
	}
	login := credentials.Login
	// The gateway splits statements, so a server never runs one that was not read.
	if login.Capabilities&wire.MultiStatements != 0 {
		login.Capabilities |= wire.MultiResults
	}
	login.Capabilities &^= wire.MultiStatements | wire.SSL | wire.ConnectWithDB
	login.Capabilities |= wire.SecureConnection | wire.PluginAuth | wire.LongAuthData | wire.ConnectAttrs | wire.SessionTrack | wire.Transactions
	if login.Database != "" {
		login.Capabilities |= wire.ConnectWithDB
	}
	if credentials.TLS != nil {
		login.Capabilities |= wire.SSL
		c.wire.WritePacket(login.AppendTLSRequest(nil))
		if err := c.wire.Flush(); err != nil {
			return err
		}
		c.wire.Conn = tls.Client(c.socket, credentials.TLS)
	}
	c.caps = login.Capabilities
	login.Plugin, login.Proof = wire.CachingSHA2, wire.Proof(wire.CachingSHA2, credentials.Password, c.Greeting.Nonce)
	c.wire.WritePacket(login.Append(nil))
	return c.authenticate(credentials)
}

func (c *Conn) authenticate(credentials Credentials) error {
	nonce := c.Greeting.Nonce
	for {
		packet, err := c.read()
		// For an account that does not exist, a server picks a plugin at random, which may be one that it has not loaded.
		if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == codePluginNotLoaded {
			return AccessDenied(credentials.User, "%", credentials.Password)
		} else if err != nil {
			return err
		}
		switch {
		case packet[0] == wire.HeaderOK:
			ok, err := wire.ParseOK(packet, c.caps)
			c.Status = ok.Status
			return err
		case packet[0] == wire.HeaderEOF:
			var plugin string
			if plugin, nonce = wire.ParseAuthSwitch(packet); plugin != wire.CachingSHA2 && plugin != wire.NativePassword {
				return AccessDenied(credentials.User, "%", credentials.Password)
			}
			c.wire.WritePacket(wire.Proof(plugin, credentials.Password, nonce))
		case packet[0] != wire.HeaderMoreAuth || len(packet) < 2:
			return wire.ErrMalformed
		case len(packet) > 2:
			encrypted, err := wire.EncryptPassword(credentials.Password, nonce, packet[1:])
			if err != nil {
				return wire.Errorf(1045, "28000", "Access denied: %v; use TLS", err)
			}
			c.wire.WritePacket(encrypted)
		case packet[1] == wire.AuthFull && credentials.TLS != nil:
			c.wire.WritePacket(append([]byte(credentials.Password), 0))
		case packet[1] == wire.AuthFull:
			c.wire.WritePacket([]byte{wire.AuthRequestKey})
		}
	}
}

// CodeAccessDenied is the error number of a failed login.
const CodeAccessDenied = 1045

const codePluginNotLoaded = 1524

// AccessDenied is the error with which MySQL refuses a login.
func AccessDenied(user, host, password string) *wire.Error {
	using := "YES"
	if password == "" {
		using = "NO"
	}
	return &wire.Error{Code: CodeAccessDenied, State: "28000",
		Message: fmt.Sprintf("Access denied for user '%.48s'@'%s' (using password: %s)", user, host, using)}
}
