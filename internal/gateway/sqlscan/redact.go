package sqlscan

import "strings"

// maxRedacted is about the most that Redact returns, in bytes.
const maxRedacted = 16 << 10

// Redact returns the beginning of a statement for a log. If it could hold a password, which includes
// SQL inside a string and statements with a syntax error, its strings and comments are left out.
func Redact(text string, mode Mode) string {
	c := newCursor(text, mode)
	head := c
	aboutAccounts := head.accept("CREATE", "ALTER") && head.sees("USER") || head.accept("SET") && head.sees("PASSWORD")
	if !aboutAccounts && !containsFold(text, "identified") && !containsFold(text, "password") {
		return text[:min(len(text), maxRedacted)]
	}
	var redacted strings.Builder
	for secret := false; c.token.kind != tokenEnd && redacted.Len() < maxRedacted; {
		if redacted.Len() > 0 && c.token.start > c.previous.end {
			redacted.WriteByte(' ')
		}
		before := c.previous.key
		t := c.take()
		// A password without its quotes is a syntax error, and still a password.
		secret = t.kind != tokenString && t.key != "RANDOM" && (secret || aboutAccounts && (before == "BY" || before == "=" || before == "REPLACE"))
		if t.kind == tokenString || secret {
			redacted.WriteByte('?')
		} else {
			redacted.WriteString(text[t.start:min(t.end, t.start+maxRedacted)])
		}
	}
	return redacted.String()
}

// containsFold reports whether text holds word, which is in lower case, in any case.
func containsFold(text, word string) bool {
	for i := 0; i+len(word) <= len(text); i++ {
		if text[i]|0x20 == word[0] && strings.EqualFold(text[i:i+len(word)], word) {
			return true
		}
	}
	return false
}
