package sqlscan

import (
	"cmp"
	"slices"
	"strings"
)

// Kind is what the gateway must do about a statement.
type Kind uint8

// The kinds of statement. Those from Use on are carried out by the gateway.
const (
	// Other may write.
	Other Kind = iota
	Select
	// Show reads metadata, and takes no part in a transaction.
	Show
	Set
	SetRole
	Call
	// Definition commits the open transaction before it runs.
	Definition
	Begin
	Commit
	Rollback
	// Savepoint sets, releases or returns to a savepoint.
	Savepoint
	LockTables
	LockServer
	UnlockTables
	ShowWarnings
	ShowGrants

	Use
	CreateDatabase
	DropDatabase
	ChangeAccounts
	Kill
	Prepare
	Execute
	Deallocate
)

// Span is a part of a statement's text.
type Span struct{ Start, End int }

// Edit replaces a part of a statement's text.
type Edit struct {
	Span
	With string
}

// SessionCall is a call of a function whose answer on a node is not the session's.
type SessionCall struct {
	Span
	// ConnectionID is true for CONNECTION_ID(), and false for DATABASE().
	ConnectionID bool
	// Column is true if the call is a whole column without an alias, and so names it.
	Column bool
}

// Statement is what Scan found. All names are in UTF-8.
type Statement struct {
	// Text is what to send. It differs from the client's if the gateway answers with an equivalent.
	Text string
	Kind Kind
	// Refusal, if set, says why the statement cannot run through a gateway.
	Refusal string
	// HighestVersion is the highest version that a versioned comment asks for.
	HighestVersion int

	// Databases are those that the statement names, each once.
	Databases []string
	// UsesDefault is true if it names an object of the default database.
	// MayUseDefault is true if it calls a function that could be stored there.
	UsesDefault, MayUseDefault bool
	// NamesObjects is true if it names a table, view or procedure. CallsStored is true if it calls what may be a stored function.
	NamesObjects, CallsStored bool
	// DeletesByAlias is true for a DELETE from several tables, which MySQL refuses without a default database that it could write to.
	DeletesByAlias bool
	// Lookups are the tables of information_schema whose rows are spread over the nodes.
	Lookups []Lookup
	// Filter, if not nil, lists the only databases whose rows the lookups can return.
	Filter []Operand
	Calls  []SessionCall
	// NodeLocal is true if it reads tables that speak of one node's threads.
	NodeLocal bool
	// HidesSQL is true if it stores or runs dynamic SQL that could define an event.
	HidesSQL bool

	Effects

	// Name is the database of Use, CreateDatabase and DropDatabase, or the statement of Prepare, Execute and Deallocate.
	Name string
	// Argument is the expression of Kill, or the user variable of Prepare.
	Argument string
	// Source is the text of Prepare, in the session's character set.
	Source string
	// QueryOnly is true for KILL QUERY, and ErrorsOnly for SHOW ERRORS.
	QueryOnly, ErrorsOnly bool
	Accounts              *AccountChange
}

// Effects is the session state that a statement may read or leave, and that a server does not report.
type Effects struct {
	// Variables are the user variables that it may assign, in lower case.
	Variables []string
	// Locks and Unlocks are the arguments of GET_LOCK and RELEASE_LOCK, as written.
	Locks, Unlocks []string
	UnlocksAll     bool
	// NamedLocks is true if it calls any function for named locks.
	NamedLocks bool
	// Opens and Closes are temporary tables and handlers.
	Opens, Closes []Object
	// ReadsInsertID and SetsInsertID are true for LAST_INSERT_ID() without and with an argument. LOAD DATA sets it too, and reports no id.
	ReadsInsertID, SetsInsertID bool
	// Inserts is true for INSERT and REPLACE, and Upserts for ON DUPLICATE KEY UPDATE.
	Inserts, Upserts bool
	// CountsRows is true if it uses or prepares for FOUND_ROWS or ROW_COUNT, and ReadsCount if it calls one.
	CountsRows, ReadsCount bool
	// TracksVariables is true if it asks the server to report more variables.
	TracksVariables bool
	// ResetsClock is true for SET timestamp = DEFAULT, which a server reports as the present time.
	ResetsClock bool
	// HidesCollation is true if it sets the connection's collation, of which a server reports only the character set.
	HidesCollation bool
	// MayCommit is true if it sets autocommit.
	MayCommit bool
}

// Object is a table. Database is empty for the default one.
type Object struct {
	Database, Name string
	Handler        bool
}

// Apply returns text with edits, which must not overlap.
func Apply(text string, edits []Edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.SortFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Start, b.Start) })
	var edited strings.Builder
	done := 0
	for _, edit := range edits {
		edited.WriteString(text[done:edit.Start])
		edited.WriteString(edit.With)
		done = edit.End
	}
	edited.WriteString(text[done:])
	return edited.String()
}

func add(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
