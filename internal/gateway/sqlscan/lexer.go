package sqlscan

import (
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	// tokenWord is a keyword or an unquoted name, and tokenName cannot be a keyword.
	tokenWord
	tokenName
	tokenString
	tokenNumber
	// tokenUserVariable is also the @host of an account.
	tokenUserVariable
	tokenSystemVariable
	tokenSymbol
)

type token struct {
	kind tokenKind
	// key is a word in upper case, or a symbol.
	key        string
	start, end int
}

func (t token) isName() bool { return t.kind == tokenWord || t.kind == tokenName }

// lexer splits text as MySQL's does. A copy of it looks ahead.
type lexer struct {
	text string
	mode Mode
	pos  int
	// inVersioned is true inside a versioned comment whose content counts.
	inVersioned bool
	// nameEnd is where the last name ended, and memberAt is where a name follows one and a dot.
	nameEnd, memberAt int
	// highestVersion is the highest that a comment asked for.
	highestVersion int
	// unreadable is set by a name outside ASCII in a character set that cannot be converted.
	unreadable bool
}

func newLexer(text string, mode Mode) lexer {
	return lexer{text: text, mode: mode, nameEnd: -1, memberAt: -1}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func (l *lexer) isSpace(c byte) bool {
	return c == ' ' || '\t' <= c && c <= '\r' || c == 0xa0 && l.mode.Charset == Latin1
}

func (l *lexer) inName(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80 && !l.isSpace(c)
}

// at returns the byte at i, or 0 past the end.
func (l *lexer) at(i int) byte {
	if i < len(l.text) {
		return l.text[i]
	}
	return 0
}

func (l *lexer) next() token {
	l.skipBlank()
	t := token{start: l.pos}
	switch c := l.at(l.pos); {
	case l.pos >= len(l.text):
	case c == '`' || c == '"' && l.mode.ANSIQuotes:
		t.kind = tokenName
		l.skipQuoted()
		l.nameEnd = l.pos
	case c == '\'' || c == '"':
		t.kind = tokenString
		l.skipQuoted()
	case c == '@':
		t.kind = l.skipVariable()
	case l.pos != l.memberAt && l.skipNumber():
		t.kind = tokenNumber
	case l.inName(c):
		l.skipName()
		l.nameEnd = l.pos
		if t.start == l.memberAt || l.at(l.pos) == '.' && l.inName(l.at(l.pos+1)) {
			t.kind = tokenName
		} else {
			t.kind, t.key = tokenWord, strings.ToUpper(l.text[t.start:l.pos])
		}
	default:
		l.pos++
		if c == '.' {
			l.memberAt = l.pos
		} else if c == ':' && l.at(l.pos) == '=' {
			l.pos++
		}
		t.kind, t.key = tokenSymbol, l.text[t.start:l.pos]
	}
	t.end = l.pos
	return t
}

func (l *lexer) skipBlank() {
	for l.pos < len(l.text) {
		switch c := l.text[l.pos]; {
		case l.isSpace(c):
			l.pos++
		case c == '#' || c == '-' && l.at(l.pos+1) == '-' && (l.at(l.pos+2) < ' ' || l.at(l.pos+2) == 0x7f || l.isSpace(l.at(l.pos+2))):
			for l.pos < len(l.text) && l.text[l.pos] != '\n' && l.text[l.pos] != 0 {
				l.pos++
			}
		case c == '/' && l.at(l.pos+1) == '*':
			l.skipComment()
		case c == '*' && l.inVersioned && l.at(l.pos+1) == '/':
			l.pos += 2
			l.inVersioned = false
		default:
			return
		}
	}
}

func (l *lexer) skipComment() {
	l.pos += 2
	nested := 0
	if l.at(l.pos) == '!' {
		l.pos++
		version := l.commentVersion()
		l.highestVersion = max(l.highestVersion, version)
		if version <= l.mode.Version {
			l.inVersioned = true
			return
		}
		// A comment for a later version may hold one level of other comments.
		nested = 1
	}
	for depth := 0; l.pos < len(l.text); l.pos++ {
		switch {
		case depth < nested && strings.HasPrefix(l.text[l.pos:], "/*"):
			depth++
			l.pos++
		case strings.HasPrefix(l.text[l.pos:], "*/"):
			l.pos++
			if depth--; depth < 0 {
				l.pos++
				return
			}
		}
	}
}

// commentVersion consumes five digits, or since MySQL 8.0.34 six that a space follows.
func (l *lexer) commentVersion() int {
	digits := 0
	for digits < 6 && isDigit(l.at(l.pos+digits)) {
		digits++
	}
	if digits < 5 {
		return 0
	}
	if digits == 6 && (l.mode.Version < 80034 || !l.isSpace(l.at(l.pos+6))) {
		digits = 5
	}
	version, _ := strconv.Atoi(l.text[l.pos : l.pos+digits])
	l.pos += digits
	return version
}

func (l *lexer) escapes(quote byte) bool {
	return !l.mode.NoBackslashEscapes && (quote == '\'' || quote == '"' && !l.mode.ANSIQuotes)
}

func (l *lexer) skipQuoted() {
	text, quote := l.text, l.text[l.pos]
	escapes := l.escapes(quote)
	for i := l.pos + 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == quote && l.at(i+1) != quote:
			l.pos = i + 1
			return
		case c == quote, c == '\\' && escapes, c > 0x80 && l.mode.Charset.pair(text, i):
			i++
		}
	}
	l.pos = len(text)
}

func (l *lexer) skipName() {
	for ; l.inName(l.at(l.pos)); l.pos++ {
		if l.text[l.pos] >= 0x80 && l.mode.Charset > Latin1 {
			l.unreadable = true
		}
	}
}

func (l *lexer) skipVariable() tokenKind {
	kind := tokenUserVariable
	if l.pos++; l.at(l.pos) == '@' {
		kind = tokenSystemVariable
		l.pos++
	}
	for l.skipName(); l.at(l.pos) == '.'; l.skipName() {
		l.pos++
	}
	if c, before := l.at(l.pos), l.text[l.pos-1]; (c == '`' || c == '\'' || c == '"') && (before == '@' || before == '.') {
		l.skipQuoted()
	}
	return kind
}

// skipNumber consumes a number, if one is here. Digits that run into letters, as in 1st, are a name.
func (l *lexer) skipNumber() bool {
	digits := func(i int) int {
		for isDigit(l.at(i)) {
			i++
		}
		return i
	}
	end := digits(l.pos)
	fraction := l.at(end) == '.' && (end > l.pos || isDigit(l.at(end+1)) && l.pos != l.nameEnd)
	if fraction {
		end = digits(end + 1)
	}
	if end == l.pos {
		return false
	}
	exponent := end + 1
	if c := l.at(exponent); c == '+' || c == '-' {
		exponent++
	}
	if l.at(end)|0x20 == 'e' && isDigit(l.at(exponent)) {
		end = digits(exponent)
	} else if !fraction && l.inName(l.at(end)) {
		return false
	}
	l.pos = end
	return true
}

// value returns a name, string or variable without its quotes and escapes, in the session's character set.
func (l *lexer) value(t token) string {
	text := l.text[t.start:t.end]
	if t.kind == tokenUserVariable {
		text = text[1:]
	}
	if len(text) < 2 || text[0] != '`' && text[0] != '\'' && text[0] != '"' {
		return text
	}
	quote, body := text[0], text[1:len(text)-1]
	var value strings.Builder
	for i := 0; i < len(body); i++ {
		c := body[i]
		switch {
		case i+1 == len(body):
		case l.mode.Charset.pair(body, i):
			value.WriteByte(c)
			i++
			c = body[i]
		case c == quote:
			i++
		case c == '\\' && l.escapes(quote):
			i++
			c = body[i]
			if known := strings.IndexByte("0bnrtZ", c); known >= 0 {
				c = "\x00\b\n\r\t\x1a"[known]
			} else if c == '%' || c == '_' {
				value.WriteByte('\\')
			}
		}
		value.WriteByte(c)
	}
	return value.String()
}

// name is value in UTF-8.
func (l *lexer) name(t token) string {
	name, ok := l.mode.Charset.Decode(l.value(t))
	l.unreadable = l.unreadable || !ok
	return name
}
