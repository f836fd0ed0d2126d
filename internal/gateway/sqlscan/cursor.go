package sqlscan

import (
	"slices"
	"strings"
)

// cursor is a lexer with one token of look-ahead. A copy of it looks further.
type cursor struct {
	lexer
	previous, token token
}

func newCursor(text string, mode Mode) cursor {
	c := cursor{lexer: newLexer(text, mode)}
	c.token = c.next()
	return c
}

// take consumes the next token.
func (c *cursor) take() token {
	c.previous, c.token = c.token, c.next()
	return c.previous
}

// sees reports whether the next token is one of keys.
func (c *cursor) sees(keys ...string) bool { return slices.Contains(keys, c.token.key) }

// accept consumes the next token if it is one of keys.
func (c *cursor) accept(keys ...string) bool {
	if !c.sees(keys...) {
		return false
	}
	c.take()
	return true
}

// skip consumes tokens while they are among keys.
func (c *cursor) skip(keys ...string) {
	for c.sees(keys...) {
		c.take()
	}
}

// done reports whether the statement has ended.
func (c *cursor) done() bool { return c.token.kind == tokenEnd || c.token.key == ";" }

// until consumes tokens up to the statement's end or one of keys outside
// parentheses, and returns them without comments, so that they can be moved.
func (c *cursor) until(keys ...string) string {
	var text strings.Builder
	for depth := 0; !c.done() && (depth > 0 || !c.sees(keys...)); {
		if text.Len() > 0 && c.token.start > c.previous.end {
			text.WriteByte(' ')
		}
		t := c.take()
		text.WriteString(c.text[t.start:t.end])
		switch t.key {
		case "(":
			depth++
		case ")":
			depth--
		}
	}
	return text.String()
}

// qualified consumes `name` or `database.name`. The database's token has kind tokenEnd if there is none.
func (c *cursor) qualified() (database, name token) {
	name = c.take()
	if c.accept(".") {
		database, name = name, c.take()
	}
	return database, name
}

// emptyParentheses consumes "()" if it is next.
func (c *cursor) emptyParentheses() bool {
	ahead := *c
	if !ahead.accept("(") || !ahead.accept(")") {
		return false
	}
	*c = ahead
	return true
}

// literal consumes adjacent strings, which MySQL joins.
func (c *cursor) literal() (value string, ok bool) {
	for c.token.kind == tokenString {
		value, ok = value+c.value(c.take()), true
	}
	return value, ok
}
