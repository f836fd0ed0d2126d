// Package gtid compares sets of MySQL transaction ids.
package gtid

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Set is a set of transactions. The zero value is empty.
type Set struct{ sources mysql.MysqlGTIDSet }

// Parse returns the union of sets written as MySQL writes them.
func Parse(texts ...string) (Set, error) {
	union := mysql.NewMysqlGTIDSet()
	for _, text := range texts {
		if err := union.Update(strings.ReplaceAll(text, "\n", "")); err != nil {
			return Set{}, fmt.Errorf("read GTID set %q: %w", text, err)
		}
	}
	return Set{union}, nil
}

func (s Set) String() string { return s.sources.String() }

// Empty reports whether the set holds nothing.
func (s Set) Empty() bool { return len(s.sources) == 0 }

// Contains reports whether every transaction of other is in s.
func (s Set) Contains(other Set) bool { return other.Minus(s).Empty() }

// Count is the number of transactions.
func (s Set) Count() int64 {
	var count int64
	for _, tags := range s.sources {
		for _, intervals := range tags {
			for _, interval := range intervals {
				count += interval.Stop - interval.Start
			}
		}
	}
	return count
}

// Without returns the transactions that did not originate on the given server.
func (s Set) Without(serverUUID string) Set {
	rest := mysql.NewMysqlGTIDSet()
	for source, tags := range s.sources {
		if source.String() != serverUUID {
			rest[source] = tags
		}
	}
	return Set{rest}
}

// Minus returns the transactions of s that are not in other.
func (s Set) Minus(other Set) Set {
	rest := mysql.NewMysqlGTIDSet()
	for source, tags := range s.sources {
		for tag, intervals := range tags {
			left := subtract(intervals, other.sources[source][tag])
			if len(left) == 0 {
				continue
			}
			if rest[source] == nil {
				rest[source] = map[mysql.Tag]mysql.IntervalSlice{}
			}
			rest[source][tag] = left
		}
	}
	return Set{rest}
}

// subtract takes sorted, disjoint, half-open intervals.
func subtract(from, holes mysql.IntervalSlice) mysql.IntervalSlice {
	var left mysql.IntervalSlice
	for _, rest := range from {
		for _, hole := range holes {
			if hole.Stop <= rest.Start || hole.Start >= rest.Stop {
				continue
			}
			if hole.Start > rest.Start {
				left = append(left, mysql.Interval{Start: rest.Start, Stop: hole.Start})
			}
			rest.Start = hole.Stop
		}
		if rest.Start < rest.Stop {
			left = append(left, rest)
		}
	}
	return left
}
