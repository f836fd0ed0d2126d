package sqlscan

import (
	"regexp"
	"strings"
)

// dynamicRunner is a procedure of sys that prepares and runs its argument.
const dynamicRunner = "execute_prepared_stmt"

// definesEvent goes by words and not by tokens, because a program can change how its text will be read.
var definesEvent = regexp.MustCompile(`(?is)(^|[^a-z_])(create|alter)[^a-z_](.*[^a-z_])?event([^a-z_]|$)|` + dynamicRunner)

// preparesEvent reports whether c is at a PREPARE whose text is unknown or may define an event.
func preparesEvent(c cursor) bool {
	c.take()
	c.take()
	if !c.accept("FROM") {
		return false
	}
	if c.token.kind == tokenUserVariable {
		return true
	}
	text, _ := c.literal()
	return definesEvent.MatchString(text)
}

func isDynamicRunner(name string) bool { return strings.EqualFold(name, dynamicRunner) }
