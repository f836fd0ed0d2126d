// Package e2e passes once through each workflow and command, on the sandbox. `make test` runs it.
package e2e
