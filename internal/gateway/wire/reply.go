package wire

import "encoding/binary"

// OK is the packet that ends a statement or a result. Its slices point into the packet.
type OK struct {
	Header                 byte
	AffectedRows, InsertID uint64
	Status                 Status
	Warnings               uint16
	Info                   []byte
	// Changes holds the session's tracked changes, which NextChange takes apart.
	Changes []byte
}

// ParseOK decodes an OK or EOF packet from a connection that tracks session state.
func ParseOK(packet []byte, caps Capability) (OK, error) {
	r := reader{data: packet}
	ok := OK{Header: r.byte()}
	if ok.Header == HeaderEOF && caps&DeprecateEOF == 0 {
		ok.Warnings, ok.Status = r.uint16(), Status(r.uint16())
		return ok, r.err()
	}
	ok.AffectedRows, ok.InsertID = r.number(), r.number()
	ok.Status, ok.Warnings = Status(r.uint16()), r.uint16()
	if len(r.data) > 0 {
		ok.Info = r.counted()
	}
	if ok.Status&StateChanged != 0 && len(r.data) > 0 {
		ok.Changes = r.counted()
	}
	return ok, r.err()
}

// Append encodes the packet for a client with the given capabilities.
func (ok *OK) Append(to []byte, caps Capability) []byte {
	status := ok.Status &^ StateChanged
	to = append(to, ok.Header)
	if ok.Header == HeaderEOF && caps&DeprecateEOF == 0 {
		return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(to, ok.Warnings), uint16(status))
	}
	tracked := caps&SessionTrack != 0 && len(ok.Changes) > 0
	if tracked {
		status |= StateChanged
	}
	to = appendNumber(appendNumber(to, ok.AffectedRows), ok.InsertID)
	to = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(to, uint16(status)), ok.Warnings)
	if tracked || len(ok.Info) > 0 {
		to = appendCounted(to, ok.Info)
	}
	if tracked {
		to = appendCounted(to, ok.Changes)
	}
	return to
}

// The kinds of tracked change.
const (
	ChangedVariable        = 0
	ChangedSchema          = 1
	ChangedState           = 2
	ChangedGTIDs           = 3
	ChangedCharacteristics = 4
)

// Change is one tracked change of a session.
type Change struct {
	Kind byte
	// Name is set for a variable. Value is its value, the schema, or the SQL that would restart the transaction.
	Name, Value []byte
	// Raw is the change as it was encoded.
	Raw []byte
}

// NextChange takes the first change off OK.Changes.
func NextChange(changes []byte) (change Change, rest []byte, err error) {
	r := reader{data: changes}
	change.Kind = r.byte()
	body := reader{data: r.counted()}
	change.Raw = changes[:len(changes)-len(r.data)]
	switch change.Kind {
	case ChangedVariable:
		change.Name, change.Value = body.counted(), body.counted()
	case ChangedSchema, ChangedCharacteristics:
		change.Value = body.counted()
	}
	r.short = r.short || body.short
	return change, r.data, r.err()
}

// ParseColumnCount decodes the packet that begins a result.
func ParseColumnCount(packet []byte) (int, error) {
	r := reader{data: packet}
	n := r.number()
	if n > 1<<16 {
		return 0, ErrMalformed
	}
	return int(n), r.err()
}

// The column and parameter types that the gateway tells apart.
const (
	TypeDouble   = 0x05
	TypeLongLong = 0x08
	TypeDecimal  = 0xf6
)

// Column describes one column of a result.
type Column struct {
	Name     string
	Type     byte
	Unsigned bool
}

// ParseColumn decodes a column definition.
func ParseColumn(packet []byte) (Column, error) {
	const unsignedFlag = 32
	r := reader{data: packet}
	for range 4 { // catalog, schema, table and original table
		r.counted()
	}
	column := Column{Name: string(r.counted())}
	r.counted() // original name
	r.skip(1 + 2 + 4)
	column.Type, column.Unsigned = r.byte(), r.uint16()&unsignedFlag != 0
	return column, r.err()
}

// Value is one value of a text result.
type Value struct {
	Text string
	Null bool
}

// null stands for a NULL in a text result.
const null = 0xfb

// AppendRow encodes a row of a text result.
func AppendRow(to []byte, row []Value) []byte {
	for _, value := range row {
		if value.Null {
			to = append(to, null)
		} else {
			to = appendCounted(to, []byte(value.Text))
		}
	}
	return to
}

// ParseRow decodes a row of a text result.
func ParseRow(packet []byte, columns int) ([]Value, error) {
	r := reader{data: packet}
	row := make([]Value, columns)
	for i := range row {
		if len(r.data) > 0 && r.data[0] == null {
			r.skip(1)
			row[i].Null = true
		} else {
			row[i].Text = string(r.counted())
		}
	}
	return row, r.err()
}
