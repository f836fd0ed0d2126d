package wire

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// MaxHandshake is the largest packet that is read before a login has succeeded.
const MaxHandshake = 64 << 10

// Greeting is the server's first packet.
type Greeting struct {
	Version      string
	ConnectionID uint32
	Nonce        []byte
	Capabilities Capability
	Collation    byte
	Status       Status
	Plugin       string
}

// Append encodes the greeting. Its nonce must have NonceSize bytes.
func (g *Greeting) Append(to []byte) []byte {
	const protocolVersion = 10
	to = binary.LittleEndian.AppendUint32(appendTerminated(append(to, protocolVersion), g.Version), g.ConnectionID)
	to = binary.LittleEndian.AppendUint16(append(append(to, g.Nonce[:8]...), 0), uint16(g.Capabilities))
	to = binary.LittleEndian.AppendUint16(append(to, g.Collation), uint16(g.Status))
	to = append(binary.LittleEndian.AppendUint16(to, uint16(g.Capabilities>>16)), NonceSize+1)
	to = append(append(append(to, make([]byte, 10)...), g.Nonce[8:]...), 0)
	return appendTerminated(to, g.Plugin)
}

// ParseGreeting decodes a greeting.
func ParseGreeting(packet []byte) (Greeting, error) {
	r := reader{data: packet}
	r.skip(1)
	g := Greeting{Version: r.terminated(), ConnectionID: r.uint32(), Nonce: slices.Clone(r.take(8))}
	r.skip(1)
	g.Capabilities, g.Collation, g.Status = Capability(r.uint16()), r.byte(), Status(r.uint16())
	g.Capabilities |= Capability(r.uint16()) << 16
	r.skip(1 + 10)
	g.Nonce = append(g.Nonce, r.take(NonceSize-8)...)
	r.skip(1)
	g.Plugin = r.terminated()
	return g, r.err()
}

// Login is a client's answer to the greeting, or its COM_CHANGE_USER.
type Login struct {
	Capabilities Capability
	MaxPacket    uint32
	Collation    uint16
	User         string
	Proof        []byte
	Database     string
	Plugin       string
	Attributes   []byte
}

// tlsRequestSize is the size of a login that stops after its fixed fields, to start TLS.
const tlsRequestSize = 32

// IsTLSRequest reports whether a client's first packet asks for TLS.
func IsTLSRequest(packet []byte) bool {
	return len(packet) >= tlsRequestSize && Capability(binary.LittleEndian.Uint32(packet))&SSL != 0
}

// ParseLogin decodes a client's answer to the greeting.
func ParseLogin(packet []byte) (Login, error) {
	r := reader{data: packet}
	l := Login{Capabilities: Capability(r.uint32()), MaxPacket: r.uint32(), Collation: uint16(r.byte())}
	r.skip(23)
	l.User = r.terminated()
	if l.Capabilities&LongAuthData != 0 {
		l.Proof = slices.Clone(r.counted())
	} else {
		l.Proof = slices.Clone(r.take(uint64(r.byte())))
	}
	if l.Capabilities&ConnectWithDB != 0 {
		l.Database = r.terminated()
	}
	l.readTail(&r)
	return l, r.err()
}

// ParseChangeUser decodes a COM_CHANGE_USER on a connection that began with first.
func ParseChangeUser(packet []byte, first Login) (Login, error) {
	r := reader{data: packet}
	r.skip(1)
	l := Login{Capabilities: first.Capabilities, MaxPacket: first.MaxPacket, Collation: first.Collation, User: r.terminated()}
	l.Proof = slices.Clone(r.take(uint64(r.byte())))
	l.Database = r.terminated()
	if len(r.data) >= 2 {
		l.Collation = r.uint16()
	}
	l.readTail(&r)
	return l, r.err()
}

func (l *Login) readTail(r *reader) {
	if l.Capabilities&PluginAuth != 0 {
		l.Plugin = r.terminated()
	}
	if l.Capabilities&ConnectAttrs != 0 && len(r.data) > 0 {
		l.Attributes = slices.Clone(r.counted())
	}
}

// AppendTLSRequest encodes the fixed fields only.
func (l *Login) AppendTLSRequest(to []byte) []byte {
	to = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(to, uint32(l.Capabilities)), l.MaxPacket)
	return append(append(to, byte(l.Collation)), make([]byte, 23)...)
}

// Append encodes the login. Its capabilities must include LongAuthData, PluginAuth and ConnectAttrs.
func (l *Login) Append(to []byte) []byte {
	to = appendCounted(appendTerminated(l.AppendTLSRequest(to), l.User), l.Proof)
	if l.Capabilities&ConnectWithDB != 0 {
		to = appendTerminated(to, l.Database)
	}
	return appendCounted(appendTerminated(to, l.Plugin), l.Attributes)
}

// AppendAuthSwitch encodes a request to log in with another plugin or nonce.
func AppendAuthSwitch(to []byte, plugin string, nonce []byte) []byte {
	return append(append(appendTerminated(append(to, HeaderEOF), plugin), nonce...), 0)
}

// ParseAuthSwitch decodes such a request.
func ParseAuthSwitch(packet []byte) (plugin string, nonce []byte) {
	r := reader{data: packet}
	r.skip(1)
	plugin = r.terminated()
	return plugin, slices.Clone(bytes.TrimSuffix(r.data, []byte{0}))
}
