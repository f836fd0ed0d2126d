package wire

import (
	"bytes"
	"encoding/binary"
)

// reader takes fields off a packet. Past the end it gives zeros and remembers the fault.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) err() error {
	if r.short {
		return ErrMalformed
	}
	return nil
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.data, r.short = nil, true
		return nil
	}
	field := r.data[:n:n]
	r.data = r.data[n:]
	return field
}

func (r *reader) skip(n uint64) { r.take(n) }

func (r *reader) fixed(size uint64) (n uint64) {
	for i, b := range r.take(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (r *reader) byte() byte     { return byte(r.fixed(1)) }
func (r *reader) uint16() uint16 { return uint16(r.fixed(2)) }
func (r *reader) uint32() uint32 { return uint32(r.fixed(4)) }

// number reads a length-encoded integer.
func (r *reader) number() uint64 {
	switch first := r.byte(); first {
	case 0xfc:
		return r.fixed(2)
	case 0xfd:
		return r.fixed(3)
	case 0xfe:
		return r.fixed(8)
	default:
		return uint64(first)
	}
}

// counted reads a length-encoded string.
func (r *reader) counted() []byte { return r.take(r.number()) }

// terminated reads up to a NUL or the end of the packet.
func (r *reader) terminated() string {
	field, rest, _ := bytes.Cut(r.data, []byte{0})
	r.data = rest
	return string(field)
}

func appendNumber(to []byte, n uint64) []byte {
	switch {
	case n < 0xfb:
		return append(to, byte(n))
	case n < 1<<16:
		return append(to, 0xfc, byte(n), byte(n>>8))
	case n < 1<<24:
		return append(to, 0xfd, byte(n), byte(n>>8), byte(n>>16))
	default:
		return binary.LittleEndian.AppendUint64(append(to, 0xfe), n)
	}
}

func appendCounted(to, field []byte) []byte {
	return append(appendNumber(to, uint64(len(field))), field...)
}

func appendTerminated(to []byte, field string) []byte { return append(append(to, field...), 0) }
