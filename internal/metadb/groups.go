package metadb

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardwright/shardwright/internal/accounts"
)

// Group is a set of databases that stay on one node, so that SQL may span them.
type Group struct {
	Name string `json:"name"`
	// Databases are names, or patterns in which * is any text and ? is one character.
	Databases []string `json:"databases"`
}

// Has reports whether a database belongs to the group.
func (g Group) Has(database string) bool {
	return slices.ContainsFunc(g.Databases, func(pattern string) bool { return match(pattern, database) })
}

// GroupOf returns the index of the database's group, or -1.
func GroupOf(groups []Group, database string) int {
	return slices.IndexFunc(groups, func(g Group) bool { return g.Has(database) })
}

// ColocationError means that two databases of one group lie on different nodes.
type ColocationError struct {
	Group string
	A, B  Database
}

func (e *ColocationError) Error() string {
	return fmt.Sprintf("colocate group %q: database %q is on node %d and database %q is on node %d",
		e.Group, e.A.Name, e.A.Node, e.B.Name, e.B.Node)
}

// CheckColocation returns a *ColocationError if the databases of a group lie apart.
func CheckColocation(groups []Group, databases []Database) error {
	first := map[int]Database{}
	for _, database := range databases {
		group := GroupOf(groups, database.Name)
		if group < 0 {
			continue
		}
		if other, ok := first[group]; !ok {
			first[group] = database
		} else if other.Node != database.Node {
			return &ColocationError{Group: groups[group].Name, A: other, B: database}
		}
	}
	return nil
}

// ValidateGroups checks that each group is well formed and that no name could belong to two.
func ValidateGroups(groups []Group) error {
	for i, group := range groups {
		if err := validateGroup(group, groups[:i]); err != nil {
			return fmt.Errorf("colocate[%d] (%q): %w", i, group.Name, err)
		}
	}
	return nil
}

func validateGroup(group Group, earlier []Group) error {
	if group.Name == "" {
		return errors.New("the name is empty")
	}
	if len(group.Databases) == 0 {
		return errors.New("it lists no database")
	}
	for _, pattern := range group.Databases {
		if err := ValidateDatabaseName(pattern); err != nil {
			return err
		}
	}
	for _, other := range earlier {
		if other.Name == group.Name {
			return errors.New("the name is used twice")
		}
		for _, a := range group.Databases {
			for _, b := range other.Databases {
				if overlap([]rune(a), []rune(b)) {
					return fmt.Errorf("%q can match the same database as %q of group %q", a, b, other.Name)
				}
			}
		}
	}
	return nil
}

// ValidateDatabaseName checks that a user database can have this name.
func ValidateDatabaseName(name string) error {
	switch {
	case name == "" || utf8.RuneCountInString(name) > 64:
		return fmt.Errorf("database name %q must have 1 to 64 characters", name)
	case !utf8.ValidString(name) || strings.HasSuffix(name, " ") || strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xFFFF }):
		return fmt.Errorf("MySQL does not accept the database name %q", name)
	case SystemDatabase(name):
		return fmt.Errorf("database %q belongs to the system", name)
	}
	return nil
}

// SystemDatabase reports whether every server has its own database of this name.
func SystemDatabase(name string) bool {
	return name == "mysql" || name == "sys" || name == accounts.MetadataSchema ||
		strings.EqualFold(name, "information_schema") || strings.EqualFold(name, "performance_schema")
}

func match(pattern, name string) bool {
	// On a mismatch, the last * takes one more character.
	var afterStar, retry string
	starred := false
	for name != "" {
		p, pSize := utf8.DecodeRuneInString(pattern)
		n, nSize := utf8.DecodeRuneInString(name)
		switch {
		case p == '*':
			pattern = pattern[1:]
			starred, afterStar, retry = true, pattern, name
		case pSize > 0 && (p == '?' || p == n):
			pattern, name = pattern[pSize:], name[nSize:]
		case starred:
			_, size := utf8.DecodeRuneInString(retry)
			retry = retry[size:]
			pattern, name = afterStar, retry
		default:
			return false
		}
	}
	return strings.Trim(pattern, "*") == ""
}

// overlap reports whether some name matches both patterns.
func overlap(a, b []rune) bool {
	// Cell j of a row says whether a[i:] and b[j:] overlap; below is the row for i+1.
	var below []bool
	for i := len(a); i >= 0; i-- {
		row := make([]bool, len(b)+1)
		for j := len(b); j >= 0; j-- {
			moreA, moreB := i < len(a), j < len(b)
			switch {
			case moreA && a[i] == '*' || moreB && b[j] == '*':
				row[j] = moreA && below[j] || moreB && row[j+1]
			case moreA && moreB:
				row[j] = (a[i] == b[j] || a[i] == '?' || b[j] == '?') && below[j+1]
			default:
				row[j] = !moreA && !moreB
			}
		}
		below = row
	}
	return below[0]
}
