// Package chaos breaks clusters on the sandbox, and checks that no guarantee breaks with them. `make chaos` runs it.
package chaos
