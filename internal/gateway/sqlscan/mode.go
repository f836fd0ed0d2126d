// Package sqlscan reads just enough of a statement to route it: its kind, the
// databases that it names, and the session state that it leaves. MySQL parses it.
package sqlscan

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Charset is how the bytes of a statement divide into characters.
type Charset uint8

// The character sets that are read differently.
const (
	UTF8 Charset = iota
	Latin1
	// GBK stands for gbk, gb18030 and big5, in which a second byte can look like a quote's escape.
	GBK
	// ShiftJIS stands for sjis and cp932, in which it can too.
	ShiftJIS
	// OtherCharset agrees with ASCII. Names outside ASCII are refused in the last three.
	OtherCharset
)

// CharsetNamed classifies a value of character_set_client.
func CharsetNamed(name string) Charset {
	switch name {
	case "utf8mb4", "utf8mb3", "utf8", "binary", "ascii":
		return UTF8
	case "latin1":
		return Latin1
	case "gbk", "gb18030", "big5":
		return GBK
	case "sjis", "cp932":
		return ShiftJIS
	}
	return OtherCharset
}

// pair reports whether text[i] and the byte after it are one character.
func (c Charset) pair(text string, i int) bool {
	if c != GBK && c != ShiftJIS || i+1 >= len(text) || text[i] <= 0x80 || text[i+1] < 0x40 {
		return false
	}
	return c == GBK || text[i] < 0xa0 || text[i] >= 0xe0
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// Decode converts a name to UTF-8, and reports whether it could.
func (c Charset) Decode(name string) (string, bool) {
	if c == UTF8 || isASCII(name) {
		return strings.Clone(name), true
	}
	if c != Latin1 {
		return name, false
	}
	decoded, err := charmap.Windows1252.NewDecoder().String(name)
	return decoded, err == nil
}

// Encode converts a name from UTF-8, and reports whether it could.
func (c Charset) Encode(name string) (string, bool) {
	if c == UTF8 || isASCII(name) {
		return name, true
	}
	if c != Latin1 {
		return name, false
	}
	encoded, err := charmap.Windows1252.NewEncoder().String(name)
	return encoded, err == nil
}

// Mode is the session state that decides how text is read.
type Mode struct {
	// Version is the server's, as in a versioned comment: 80402.
	Version            int
	Charset            Charset
	ANSIQuotes         bool
	NoBackslashEscapes bool
	// Default is the default database, with information_schema in lower case.
	Default string
	// Multi is true if the text may hold several statements.
	Multi bool
}

// Quote makes text, which is in the session's character set, a string literal.
func (m Mode) Quote(text string) string {
	quoted := append(make([]byte, 0, len(text)+8), '\'')
	for i := 0; i < len(text); i++ {
		if m.Charset.pair(text, i) {
			quoted = append(quoted, text[i])
			i++
		} else if text[i] == '\'' || text[i] == '\\' && !m.NoBackslashEscapes {
			quoted = append(quoted, text[i])
		}
		quoted = append(quoted, text[i])
	}
	return string(append(quoted, '\''))
}
