package session

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyProgramsThatCouldHaveRunCount(t *testing.T) {
	trigger, calling, function := program{"TRIGGER", "t"}, program{"TRIGGER", "call p"}, program{"FUNCTION", "f"}
	procedure, view := program{"PROCEDURE", "p"}, program{"VIEW", ""}
	read, wrote := exposure{}, exposure{wrote: true}
	assert.Empty(t, read.reachable([]program{trigger, function, procedure}))
	assert.Equal(t, "f\nt\n", read.reachable([]program{trigger, function, procedure, view}))
	assert.Empty(t, wrote.reachable([]program{function, procedure}))
	assert.Equal(t, "t\nf\n", wrote.reachable([]program{function, trigger}))
	assert.Equal(t, "t\n", wrote.reachable([]program{trigger, procedure}))
	assert.Equal(t, "call p\np\n", wrote.reachable([]program{calling, procedure}))
}

func TestAVariableIsMentionedInAnySpelling(t *testing.T) {
	for text, want := range map[string]bool{"into @sum": true, "@`sum` := 1": true, "@'sum'": true, "@summer": false, "sum(@x)": false} {
		assert.Equal(t, want, mentions(text, "@", "sum"), text)
	}
	assert.True(t, mentions("@`a``b`", "@", "a`b"))
}
