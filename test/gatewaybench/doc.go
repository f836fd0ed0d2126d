// Package gatewaybench measures a gateway beside HAProxy and a direct connection, on
// loopback. `make bench-gateway` runs it; it needs the tags mysql and bench.
package gatewaybench
