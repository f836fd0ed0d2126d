// Package bench measures clusters on the sandbox, beside baselines from the same run.
// It fails only on a wrong result, never on a slow one. `make bench` runs it.
package bench
