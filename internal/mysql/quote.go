package mysql

import "strings"

// QuoteName makes any text an identifier.
func QuoteName(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

var stringEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`, "\x00", `\0`)

// QuoteString makes any text a string literal, for a utf8mb4 session without NO_BACKSLASH_ESCAPES.
func QuoteString(text string) string {
	return "'" + stringEscapes.Replace(text) + "'"
}
