//go:build linux

package main

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRelocateRewritesStringsWithoutMovingThem(t *testing.T) {
	const from, to = "/home/ann/.tools/mysql", "/opt/mysql"
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.SampledFrom([]string{from, "/lib", ":", "x"})
		var binary, want string
		for _, pieces := range rapid.SliceOf(rapid.SliceOf(piece)).Draw(t, "strings") {
			text := strings.Join(pieces, "")
			moved := strings.ReplaceAll(text, from, to)
			binary += text + "\x00"
			want += moved + strings.Repeat("\x00", len(text)-len(moved)+1)
		}
		require.Equal(t, want, string(relocate([]byte(binary), from, to)))
	})
}

func TestServiceAddress(t *testing.T) {
	for service, want := range map[string]string{
		"default/shop":    "shop.default.svc.cluster.local:3306",
		"team/metrics:80": "metrics.team.svc.cluster.local:80",
	} {
		got, err := serviceAddress(service)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, service := range []string{"", "shop", "a/b/c", "a/b.c", "a/b:0", "a/b:65536", "a/b:"} {
		_, err := serviceAddress(service)
		require.Error(t, err, service)
	}
}

func TestEqualFilesMakeEqualLayers(t *testing.T) {
	build := func(content string) string {
		l := newLayer()
		l.addFile("/opt/bin/program", []byte(content))
		require.NoError(t, l.err)
		return l.buffer.String()
	}
	first := build("one")
	require.Equal(t, first, build("one"))
	require.NotEqual(t, first, build("two"))
}

func TestRelayFallsBackToAFreePortAndCarriesBytes(t *testing.T) {
	// Deeper than a Unix socket's path may be.
	c := checkout(filepath.Join(t.TempDir(), strings.Repeat("deep", 40)))
	require.NoError(t, os.MkdirAll(c.data(), 0o700))
	_, err := ask(c.nodeSocket(), request{Verb: "ping"})
	require.ErrorIs(t, err, errNotRunning)

	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	go accept(server, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "greeting\n") // as in MySQL, the server speaks first
		_, _ = io.Copy(conn, conn)
	})
	require.NoError(t, serve(c.nodeSocket(), func(req request) (reply, net.Conn, error) {
		if req.Verb != "dial" {
			return reply{}, nil, errors.New("refused")
		}
		conn, err := net.Dial("tcp", req.Arg)
		return reply{}, conn, err
	}))
	_, err = ask(c.nodeSocket(), request{Verb: "other"})
	require.EqualError(t, err, "refused")

	taken := server.Addr().(*net.TCPAddr).Port
	address, err := (&holder{checkout: c}).relay(taken, server.Addr().String())
	require.NoError(t, err)
	require.NotEqual(t, "127.0.0.1:"+strconv.Itoa(taken), address)

	client, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer client.Close()
	_, err = io.WriteString(client, "query\n")
	require.NoError(t, err)
	lines := bufio.NewScanner(client)
	for _, want := range []string{"greeting", "query"} {
		require.True(t, lines.Scan())
		require.Equal(t, want, lines.Text())
	}
}
