//go:build linux

// Command sandbox runs a one-node Kubernetes and a Temporal server in unprivileged namespaces
// that have no route out. docs/sandbox.md describes its commands and its processes.
package main

import (
	"errors"
	"fmt"
	"os"
)

const usage = `usage: sandbox COMMAND

  up MYSQL_VERSION...                 start or update the sandbox (run it through "make up")
  down                                stop everything and delete the data
  status                              print the addresses on the host's loopback
  check                               say what this machine lacks to run the sandbox
  exec CMD [ARG...]                   run a command inside
  forward NAMESPACE/SERVICE[:PORT]    offer a Service's port (default 3306) on the host's loopback
  temporal stop|start|wipe            kill Temporal, start it, or restart it with no history`

// exitCode is the status of a command that has already reported its own failure.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func main() {
	err := dispatch(os.Args[1:])
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func dispatch(args []string) error {
	if len(args) == 0 {
		args = []string{"help"}
	}
	verb, args := args[0], args[1:]
	c, err := findCheckout()
	if err != nil {
		return err
	}
	switch n := len(args); {
	case verb == "up" && n > 0:
		return up(c, args)
	case verb == "down" && n == 0:
		return down(c)
	case verb == "status" && n == 0:
		return printStatus(c)
	case verb == "check" && n == 0:
		return check(c)
	case verb == "exec" && n > 0:
		return execInside(c, args)
	case verb == "forward" && n == 1:
		return forward(c, args[0])
	case verb == "temporal" && n == 1:
		return controlTemporal(c, args[0])

	// The program runs itself with these, once for each change of namespace.
	case verb == "_hold":
		return hold(c)
	case verb == "_init":
		return runInit(args)
	case verb == "_node" && n > 0:
		return runNode(checkout(args[0]), n > 1)
	case verb == "_clean":
		return os.RemoveAll(c.data())
	case verb == "_join" && n > 1:
		return join(args[0], args[1:])
	case verb == "_enter" && n > 0:
		return enter(c, args)
	case verb == "_install" && n > 0:
		return install(c, args)
	}
	fmt.Fprintln(os.Stderr, usage)
	return exitCode(2)
}
