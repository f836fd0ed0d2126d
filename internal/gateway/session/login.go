package session

import (
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"database/sql"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shardwright/shardwright/internal/accounts"
	"github.com/shardwright/shardwright/internal/gateway/backend"
	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

// The gateway learns a client's password, because it must log in again at each
// change of server. It never judges one: every login is also a login on a node.

const utf8mb4Collation = 255

// latin1Collations tell the character set of a login's names, before any server has named it.
var latin1Collations = []uint16{5, 8, 15, 31, 47, 48, 49, 94}

func (s *session) login() error {
	version, err := s.server.serverVersion()
	if err != nil {
		return fatal{unavailable(err)}
	}
	_ = s.socket.SetDeadline(time.Now().Add(s.server.Limits.LoginTime))
	greeting := wire.Greeting{
		Version: version, ConnectionID: s.id, Nonce: wire.NewNonce(), Capabilities: wire.Supported,
		Collation: utf8mb4Collation, Status: wire.Autocommit, Plugin: wire.CachingSHA2,
	}
	s.client.WritePacket(greeting.Append(nil))
	packet, err := s.exchange()
	if err != nil {
		return err
	}
	if wire.IsTLSRequest(packet) {
		s.client.Conn, s.credentials.TLS = tls.Server(s.client.Unframed(), s.server.ClientTLS), s.server.BackendTLS
		if packet, err = s.exchange(); err != nil {
			return err
		}
	}
	login, err := wire.ParseLogin(packet)
	const required = wire.Protocol41 | wire.PluginAuth
	if err != nil || login.Capabilities&required != required {
		return fatal{errBadHandshake}
	}
	login.Capabilities &= wire.Supported
	s.mode.Multi = login.Capabilities&wire.MultiStatements != 0
	return s.authenticate(login, greeting.Nonce)
}

// exchange sends what is queued, and reads the client's next login packet.
func (s *session) exchange() (packet []byte, err error) {
	if err = s.client.Flush(); err == nil {
		packet, err = s.client.ReadMessage(wire.MaxHandshake)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fatal{errLoginTimeout}
	case errors.Is(err, wire.ErrTooLarge):
		return nil, fatal{errBadHandshake}
	}
	return packet, err
}

// changeUser begins a new session on the same connection.
func (s *session) changeUser(packet []byte) error {
	login, err := wire.ParseChangeUser(packet, s.credentials.Login)
	if err != nil {
		return fatal{errBadHandshake}
	}
	s.closeLinks()
	s.chargePrepared(-s.preparedBytes)
	s.counted = nil
	s.state, s.tx, s.statements, s.named, s.longData, s.diagnostics = state{}, transaction{}, nil, nil, 0, nil
	_ = s.socket.SetDeadline(time.Now().Add(s.server.Limits.LoginTime))
	// The proof in the command answers an old challenge, so a new one is sent.
	login.Plugin = ""
	return s.authenticate(login, wire.NewNonce())
}

func (s *session) authenticate(login wire.Login, nonce []byte) error {
	s.credentials.Login, s.mode = login, sqlscan.Mode{Multi: s.mode.Multi}
	if slices.Contains(latin1Collations, login.Collation) {
		s.mode.Charset = sqlscan.Latin1
	}
	database, _ := s.mode.Charset.Decode(login.Database)
	s.setDatabase(database)
	user, _ := s.mode.Charset.Decode(login.User)

	cached, err := s.learnPassword(nonce)
	_ = s.socket.SetDeadline(time.Time{})
	if err == nil {
		err = s.connect(user)
	}
	s.auditLogin(user, err)
	if reply := refusal(err); reply != nil {
		if reply.Code == backend.CodeAccessDenied {
			s.server.passwords.forget(login.User, s.credentials.Password)
			reply = backend.AccessDenied(login.User, s.address.IP.String(), s.credentials.Password)
		}
		return fatal{reply}
	}
	if err != nil {
		return err
	}
	s.server.passwords.remember(login.User, s.credentials.Password)
	s.credentials.Database, s.credentials.Proof = "", nil
	s.user.Store(&user)
	if cached {
		s.client.WritePacket([]byte{wire.HeaderMoreAuth, wire.AuthFastOK})
	}
	s.sendOK()
	return nil
}

// learnPassword runs the server's side of caching_sha2_password, and reports whether the cache had the password.
func (s *session) learnPassword(nonce []byte) (cached bool, err error) {
	proof := s.credentials.Proof
	if s.credentials.Password = ""; s.credentials.Plugin != wire.CachingSHA2 {
		s.client.WritePacket(wire.AppendAuthSwitch(nil, wire.CachingSHA2, nonce))
		if proof, err = s.exchange(); err != nil {
			return false, err
		}
	}
	if len(proof) <= 1 {
		return false, nil
	}
	if s.credentials.Password, cached = s.server.passwords.match(s.credentials.User, proof, nonce); cached {
		return true, nil
	}
	s.client.WritePacket([]byte{wire.HeaderMoreAuth, wire.AuthFull})
	packet, err := s.exchange()
	if err != nil {
		return false, err
	}
	if s.credentials.TLS != nil {
		s.credentials.Password = string(bytes.TrimSuffix(packet, []byte{0}))
		return false, nil
	}
	if len(packet) == 1 && packet[0] == wire.AuthRequestKey {
		s.client.WriteMessage([]byte{wire.HeaderMoreAuth}, s.server.publicKey)
		if packet, err = s.exchange(); err != nil {
			return false, err
		}
	}
	if s.credentials.Password, err = wire.DecryptPassword(packet, nonce, s.server.LoginKey); err != nil {
		return false, backend.AccessDenied(s.credentials.User, s.address.IP.String(), "unreadable")
	}
	return false, nil
}

// connect makes the session's first link.
func (s *session) connect(user string) error {
	view := s.server.Cluster.View()
	switch {
	case view.Settings.Locked:
		return errLocked
	case accounts.Reserved(user):
		return backend.AccessDenied(user, s.address.IP.String(), s.credentials.Password)
	case s.database == accounts.MetadataSchema:
		return deniedDatabase(user, s.database)
	}
	for refreshed := false; ; refreshed = true {
		store, err := s.storeOf(s.database)
		if err == nil {
			_, err = s.attach(store, nil)
		}
		if reply := refusal(err); reply == nil || reply.Code != backend.CodeAccessDenied || refreshed {
			return err
		}
		// The account may be newer than this gateway's view, and so than the node's accounts.
		if latest, _ := s.server.Cluster.Refresh(s.server.ctx); latest.AccountsVersion == view.AccountsVersion {
			return err
		}
	}
}

// serverVersion returns the version that greetings announce.
func (s *Server) serverVersion() (version string, err error) {
	if known := s.version.Load(); known != nil {
		return *known, nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.Limits.HoldTime)
	defer cancel()
	select {
	case <-s.Cluster.Ready():
	case <-ctx.Done():
		return "", errors.New("the gateway has found no storage node yet")
	}
	// A node that has just died may still count as serving, so each gets a turn.
	for turn := uint32(0); ; turn++ {
		store, err := anyStore(s.Cluster.View(), turn)
		if err != nil {
			return "", err
		}
		attempt, stop := context.WithTimeout(ctx, salvageTime)
		err = store.Retry(attempt, func(db *sql.DB) error { return db.QueryRowContext(attempt, "SELECT VERSION()").Scan(&version) })
		timedOut := attempt.Err() != nil
		if stop(); err == nil || !timedOut || ctx.Err() != nil {
			return version, err
		}
	}
}

// passwordCache lets a client that has neither TLS nor the public key log in once any client
// has with that password, as on one server. It keeps two for each account, for rotations.
type passwordCache struct {
	mu     sync.Mutex
	byUser map[string][2]string
}

func (c *passwordCache) match(user string, proof, nonce []byte) (password string, ok bool) {
	c.mu.Lock()
	known := c.byUser[user]
	c.mu.Unlock()
	for _, password := range known {
		if subtle.ConstantTimeCompare(proof, wire.Proof(wire.CachingSHA2, password, nonce)) == 1 {
			return password, true
		}
	}
	return "", false
}

func (c *passwordCache) remember(user, password string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUser == nil {
		c.byUser = map[string][2]string{}
	}
	if latest := c.byUser[user][0]; latest != password {
		c.byUser[user] = [2]string{password, latest}
	}
}

func (c *passwordCache) forget(user, password string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.byUser[user]
	if i := slices.Index(known[:], password); ok && i >= 0 {
		c.byUser[user] = [2]string{known[1-i]}
	}
}
