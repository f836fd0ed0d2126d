package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"flag"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The cases are the same in every run, unless -rapid.seed picks others.
var _ = flag.Set("rapid.seed", "1")

// pipe is a connection in memory whose reads return at most chunk bytes.
type pipe struct {
	net.Conn
	data  bytes.Buffer
	chunk int
}

func (p *pipe) Write(data []byte) (int, error) { return p.data.Write(data) }
func (p *pipe) Read(to []byte) (int, error)    { return p.data.Read(to[:min(len(to), p.chunk)]) }

func row(size int) []byte { return bytes.Repeat([]byte{byte(size % 200)}, size) }

var end = []byte{HeaderEOF, 0, 0, 0, 0}

// relayed sends rows through CopyRows, and requires the very bytes that writing them directly gives.
func relayed(t require.TestingT, rows [][]byte, chunk int) {
	in, out, want := &pipe{chunk: chunk}, &pipe{chunk: chunk}, &pipe{}
	server, reference := NewConn(in), NewConn(want)
	relay, client := NewConn(in), NewConn(out)
	client.Seq, reference.Seq = 250, 250
	for _, row := range rows {
		server.WritePacket(row)
		reference.WriteMessage(row[:len(row)/2], row[len(row)/2:])
	}
	server.WritePacket(end)
	require.NoError(t, errors.Join(server.Flush(), reference.Flush(), relay.CopyRows(client), client.Flush()))
	require.True(t, bytes.Equal(want.data.Bytes(), out.data.Bytes()))
	last, err := relay.ReadMessage(len(end))
	require.NoError(t, err)
	require.Equal(t, end, last)

	reader := NewConn(out)
	for _, row := range rows {
		got, err := reader.ReadMessage(len(row))
		require.NoError(t, err)
		require.True(t, bytes.Equal(row, got))
		reader.Release()
	}
}

func TestRowsPassUnchangedHoweverTheyArrive(t *testing.T) {
	size := rapid.OneOf(rapid.IntRange(0, 20), rapid.IntRange(idleBuffer-8, idleBuffer+8), rapid.IntRange(busyBuffer-8, busyBuffer+8))
	rapid.Check(t, func(t *rapid.T) {
		relayed(t, rapid.SliceOfN(rapid.Map(size, row), 0, 12).Draw(t, "rows"), rapid.IntRange(3, 2*busyBuffer).Draw(t, "chunk"))
	})
}

func TestAContinuedRowIsNeverTakenForTheEnd(t *testing.T) {
	relayed(t, [][]byte{row(MaxPayload), bytes.Repeat([]byte{HeaderEOF}, MaxPayload+5), row(MaxPayload - 1)}, 1<<20)
}

func TestAMessageOverTheLimitIsRefusedBeforeItIsRead(t *testing.T) {
	in := &pipe{chunk: 64}
	in.data.Write([]byte{0xff, 0xff, 0xff, 0})
	_, err := NewConn(in).ReadMessage(MaxHandshake)
	require.ErrorIs(t, err, ErrTooLarge)
}

func TestHeldOutputCanBeTakenBack(t *testing.T) {
	out := &pipe{}
	conn := NewConn(out)
	conn.WritePacket([]byte("a"))
	release := conn.Hold()
	conn.WritePacket(row(2 * busyBuffer))
	require.NoError(t, conn.Flush())
	release(false)
	conn.WritePacket([]byte("b"))
	require.NoError(t, conn.Flush())
	require.Equal(t, "\x01\x00\x00\x00a\x01\x00\x00\x01b", out.data.String())
}

func TestOKSurvivesEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ok := OK{
			AffectedRows: rapid.Uint64().Draw(t, "rows"), InsertID: rapid.Uint64().Draw(t, "id"), Warnings: rapid.Uint16().Draw(t, "warnings"),
			Status: Status(rapid.Uint16().Draw(t, "status")) | StateChanged,
			Info:   rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "info"), Changes: rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "changes"),
		}
		got, err := ParseOK(ok.Append(nil, SessionTrack), SessionTrack)
		require.NoError(t, err)
		require.Equal(t, ok, got)
	})
}

func TestAParameterIsFoundBehindOthers(t *testing.T) {
	types := []byte{TypeLongLong, 0, 0xfd, 0, 0xfd, 0, 0xfe, 0}
	execute := Execute{Nulls: []byte{0b10}, Values: append(make([]byte, 8), "\x01a\x02bc"...)}
	for index, want := range []string{"", "", "a", "bc", ""} {
		got, ok := execute.Text(types, index)
		require.Equal(t, want, got)
		require.Equal(t, want != "", ok)
	}
}

func TestAnEncryptedPasswordNeedsItsNonce(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	public, err := EncodePublicKey(&key.PublicKey)
	require.NoError(t, err)
	const password = "longer than the twenty bytes of a nonce"
	nonce := NewNonce()
	encrypted, err := EncryptPassword(password, nonce, public)
	require.NoError(t, err)
	for used, same := range map[string]bool{string(nonce): true, string(NewNonce()): false} {
		got, err := DecryptPassword(encrypted, []byte(used), key)
		require.NoError(t, err)
		require.Equal(t, same, got == password)
	}
}

func FuzzPackets(f *testing.F) {
	login := Login{Capabilities: Supported, User: "u", Proof: []byte("proof"), Database: "d", Plugin: CachingSHA2, Attributes: []byte("\x01a\x01b")}
	greeting := Greeting{Version: "8.4.2", Nonce: NewNonce(), Plugin: CachingSHA2}
	ok := OK{InsertID: 1 << 40, Changes: []byte("\x00\x04\x01a\x01b")}
	for _, seed := range [][]byte{login.Append(nil), greeting.Append(nil), ok.Append(nil, SessionTrack), Errorf(1, "HY000", "x").Append(nil), end} {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, packet []byte, n uint8) {
		// No parser may panic, and a login that is accepted must reach the server as it was read.
		if login, err := ParseLogin(packet); err == nil {
			login.Capabilities |= LongAuthData | PluginAuth | ConnectAttrs
			again, err := ParseLogin(login.Append(nil))
			require.NoError(t, err)
			require.Equal(t, []string{login.User, login.Database}, []string{again.User, again.Database})
		}
		_, _ = ParseChangeUser(packet, login)
		_, _ = ParseGreeting(packet)
		_, _ = ParseAuthSwitch(packet)
		_, _ = ParseColumn(packet)
		_, _ = ParseColumnCount(packet)
		_, _ = ParsePrepared(packet)
		_, _ = ParseRow(packet, int(n))
		_, _ = ParseOK(packet, Capability(n)<<24)
		_ = ParseError(packet)
		for rest := packet; len(rest) > 0; {
			_, rest, _ = NextChange(rest)
		}
		if execute, err := ParseExecute(packet, int(n)); err == nil {
			execute.Text(execute.Types, int(n)/2)
		}
	})
}

func FuzzStream(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00a\x00\x00\x00\x01\x05\x00\x00\x02\xfe\x00\x00\x00\x00"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		in, out := &pipe{chunk: int(chunk) + 1}, &pipe{}
		in.data.Write(stream)
		from, to := NewConn(in), NewConn(out)
		err := from.CopyRows(to)
		for err == nil {
			_, err = from.ReadMessage(1 << 17)
		}
		require.True(t, errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrTooLarge), err)
		require.NoError(t, to.Flush())
		require.LessOrEqual(t, out.data.Len(), len(stream))
	})
}
