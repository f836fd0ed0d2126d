// Package drivers checks that MySQL's drivers and tools cannot tell a gateway from a server.
// Its tests need the tag mysql, and the programs that `make tools drivers` installs.
package drivers
