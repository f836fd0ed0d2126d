package wire

import "encoding/binary"

// Prepared is the packet that answers COM_STMT_PREPARE.
type Prepared struct {
	ID                        uint32
	Columns, Params, Warnings uint16
}

// ParsePrepared decodes the first packet of a successful answer.
func ParsePrepared(packet []byte) (Prepared, error) {
	r := reader{data: packet}
	r.skip(1)
	p := Prepared{ID: r.uint32(), Columns: r.uint16(), Params: r.uint16()}
	r.skip(1)
	p.Warnings = r.uint16()
	return p, r.err()
}

// Append encodes the packet.
func (p Prepared) Append(to []byte) []byte {
	to = binary.LittleEndian.AppendUint32(append(to, HeaderOK), p.ID)
	to = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(to, p.Columns), p.Params)
	return binary.LittleEndian.AppendUint16(append(to, 0), p.Warnings)
}

// ParseID returns the statement or connection id that follows a command's first byte, and the rest.
func ParseID(command []byte) (id uint32, rest []byte, err error) {
	r := reader{data: command}
	r.skip(1)
	id = r.uint32()
	return id, r.data, r.err()
}

// AppendID encodes a command's first byte and a statement id.
func AppendID(to []byte, command byte, id uint32) []byte {
	return binary.LittleEndian.AppendUint32(append(to, command), id)
}

// Execute is a COM_STMT_EXECUTE. Its slices point into the packet.
type Execute struct {
	Flags byte
	Nulls []byte
	// Types has two bytes for each parameter. It is nil if they are those of the previous execution.
	Types  []byte
	Values []byte
}

// ParseExecute decodes what follows the statement id.
func ParseExecute(body []byte, params int) (Execute, error) {
	r := reader{data: body}
	e := Execute{Flags: r.byte()}
	r.skip(4) // the iteration count, always 1
	if params > 0 {
		e.Nulls = r.take(uint64(params+7) / 8)
		if r.byte() != 0 {
			e.Types = r.take(uint64(2 * params))
		}
	}
	e.Values = r.data
	return e, r.err()
}

// AppendHead encodes all of the command except its values.
func (e *Execute) AppendHead(to []byte, id uint32) []byte {
	to = append(AppendID(to, ComStmtExecute, id), e.Flags, 1, 0, 0, 0)
	switch {
	case len(e.Nulls) == 0:
		return to
	case e.Types == nil:
		return append(append(to, e.Nulls...), 0)
	default:
		return append(append(append(to, e.Nulls...), 1), e.Types...)
	}
}

// Text returns a parameter that is a string. No parameter may have been sent as long data.
func (e *Execute) Text(types []byte, index int) (text string, ok bool) {
	if index >= len(types)/2 || index/8 >= len(e.Nulls) {
		return "", false
	}
	r := reader{data: e.Values}
	for i := 0; ; i++ {
		var value []byte
		kind, null := types[2*i], e.Nulls[i/8]&(1<<(i%8)) != 0
		if size, fixed := fixedSize(kind); fixed && !null {
			r.skip(size)
		} else if !null {
			value = r.counted()
		}
		if i == index {
			const varchar, firstBlob, lastString = 0x0f, 0xf9, 0xfe
			return string(value), !null && !r.short && (kind == varchar || firstBlob <= kind && kind <= lastString)
		}
	}
}

// fixedSize gives the size of the types whose values carry no length.
func fixedSize(kind byte) (size uint64, fixed bool) {
	const tiny, short, long, float, nothing, int24, year = 0x01, 0x02, 0x03, 0x04, 0x06, 0x09, 0x0d
	switch kind {
	case nothing:
		return 0, true
	case tiny:
		return 1, true
	case short, year:
		return 2, true
	case long, float, int24:
		return 4, true
	case TypeDouble, TypeLongLong:
		return 8, true
	}
	return 0, false
}
