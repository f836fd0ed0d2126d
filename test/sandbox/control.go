//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"
)

// The holder and the node each answer on a Unix socket: one line of JSON in, one line out.
// After a "dial", the connection carries the bytes of a TCP connection inside the sandbox.

type request struct {
	Verb string
	Arg  string
}

type reply struct {
	Error   string
	Address string
	Status  status
}

// status describes a running sandbox. Its addresses are on the host's loopback.
type status struct {
	InitPID    int
	API        string
	Temporal   string
	TemporalUI string
	Forwards   map[string]string // by address inside
}

var errNotRunning = errors.New("not running: start it with `make up`")

// controlTimeout covers the slowest request, a start of Temporal on a starved machine.
const controlTimeout = 3 * time.Minute

// ask sends a request and closes the connection.
func ask(socket string, req request) (reply, error) {
	conn, rep, err := open(socket, req)
	if err != nil {
		return reply{}, err
	}
	return rep, conn.Close()
}

// open sends a request and returns the connection after the reply.
func open(socket string, req request) (net.Conn, reply, error) {
	folder, err := os.Open(filepath.Dir(socket))
	if errors.Is(err, os.ErrPermission) {
		return nil, reply{}, fmt.Errorf("it belongs to another user: %w", err)
	}
	if err != nil {
		return nil, reply{}, errNotRunning
	}
	defer folder.Close()
	conn, err := net.Dial("unix", throughDescriptor(folder, filepath.Base(socket)))
	if err != nil {
		return nil, reply{}, errNotRunning
	}
	var rep reply
	err = errors.Join(conn.SetDeadline(time.Now().Add(controlTimeout)), json.NewEncoder(conn).Encode(req))
	if err == nil {
		err = readLine(conn, &rep)
	}
	if err == nil && rep.Error != "" {
		err = errors.New(rep.Error)
	}
	if err != nil {
		conn.Close()
		return nil, reply{}, err
	}
	return conn, rep, conn.SetDeadline(time.Time{})
}

// readLine is unbuffered so that it leaves the bytes after the line in the connection.
func readLine[T request | reply](conn net.Conn, message *T) error {
	var line []byte
	for next := make([]byte, 1); next[0] != '\n'; line = append(line, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	return json.Unmarshal(line, message)
}

// handler answers one request. If it returns a connection, the client is joined to it.
type handler func(request) (reply, net.Conn, error)

// serve starts answering on a socket that only its owner can use.
func serve(socket string, handle handler) error {
	folder, err := os.Open(filepath.Dir(socket))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", throughDescriptor(folder, filepath.Base(socket)))
	if err != nil {
		return err
	}
	go accept(listener, func(client net.Conn) {
		var req request
		if readLine(client, &req) != nil {
			return
		}
		rep, server, err := handle(req)
		if err != nil {
			rep.Error = err.Error()
		}
		// A client that has gone away also ends the splice at once.
		_ = json.NewEncoder(client).Encode(rep)
		if err == nil && server != nil {
			splice(client, server)
		}
	})
	return os.Chmod(socket, 0o600)
}

func accept(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors
			continue
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// splice copies both ways until the server has no more to say, then closes it.
func splice(client, server net.Conn) {
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		if half, ok := server.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(client, server)
}
