//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
)

const hostKubeconfig = ".sandbox/kubeconfig"

// holder is the sandbox's one process in the host's network: it relays loopback ports to the inside.
type holder struct {
	checkout checkout
	init     *initProcess

	mu     sync.Mutex
	status status
}

// hold starts the namespaces and lives as long as they do.
func hold(c checkout) error {
	running, err := lock(c.path(".sandbox/holder.lock"), 0)
	if err != nil {
		return err
	}
	defer running.Close()
	syscall.Umask(0o022)

	h := &holder{checkout: c}
	if h.init, err = startNamespaces(c); err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- h.init.Wait() }()
	go func() {
		if err := h.open(); err != nil {
			ended <- err
		}
	}()
	return <-ended
}

func startNamespaces(c checkout) (*initProcess, error) {
	if err := errors.Join(os.RemoveAll(c.state()), os.Mkdir(c.state(), 0o700)); err != nil {
		return nil, err
	}
	if !isRoot() {
		return startInit(c.self(), "_node", string(c))
	}
	// Root inside is a stranger to the checkout, so the holder brings it what it needs, this program included.
	program, err := os.ReadFile(c.self())
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		os.WriteFile(c.state()+"/sandbox", program, 0o755),
		os.Chown(c.state(), firstHostID, firstHostID),
		c.mountFolders(firstHostID),
	)
	if err != nil {
		return nil, err
	}
	return startInit(stateDir+"/sandbox", "_node", string(c), "mounted")
}

// open waits for the node, then offers its ports and the holder's socket.
func (h *holder) open() error {
	err := waitFor("the node", 5*time.Minute, func() error {
		_, err := ask(h.checkout.nodeSocket(), request{Verb: "ping"})
		return err
	})
	if err != nil {
		return err
	}
	h.status = status{InitPID: h.init.Process.Pid, Forwards: map[string]string{}}
	if h.status.API, err = h.relay(16443, apiAddress); err != nil {
		return err
	}
	if h.status.Temporal, err = h.relay(7233, temporalAddress); err != nil {
		return err
	}
	if h.status.TemporalUI, err = h.relay(8233, temporalUI); err != nil {
		return err
	}
	config, err := clientcmd.LoadFromFile(h.checkout.data() + "/etc/kubeconfig")
	if err != nil {
		return err
	}
	config.Clusters[contextName].Server = "https://" + h.status.API
	if err := clientcmd.WriteToFile(*config, h.checkout.path(hostKubeconfig)); err != nil {
		return err
	}
	return serve(h.checkout.holderSocket(), h.handle)
}

func (h *holder) handle(req request) (reply, net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch req.Verb {
	case "status":
		snapshot := h.status
		snapshot.Forwards = maps.Clone(snapshot.Forwards)
		return reply{Status: snapshot}, nil, nil
	case "forward":
		if h.status.Forwards[req.Arg] == "" {
			address, err := h.relay(13306, req.Arg)
			if err != nil {
				return reply{}, nil, err
			}
			h.status.Forwards[req.Arg] = address
		}
		return reply{Address: h.status.Forwards[req.Arg]}, nil, nil
	case "down":
		// The kernel ends every process of a PID namespace with its first one.
		return reply{}, nil, h.init.Process.Kill()
	}
	return reply{}, nil, fmt.Errorf("unknown request %q", req.Verb)
}

// relay offers an address inside on a loopback port: the preferred one, or else any free one.
func (h *holder) relay(preferred int, target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(preferred))
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return "", err
	}
	go accept(listener, func(client net.Conn) {
		if server, _, err := open(h.checkout.nodeSocket(), request{Verb: "dial", Arg: target}); err == nil {
			splice(client, server)
		}
	})
	return listener.Addr().String(), nil
}

// forward prints a loopback address that leads to a Service until the sandbox stops.
func forward(c checkout, service string) error {
	target, err := serviceAddress(service)
	if err != nil {
		return err
	}
	if _, err := ask(c.nodeSocket(), request{Verb: "resolve", Arg: target}); err != nil {
		return fmt.Errorf("find Service %s: %w", service, err)
	}
	rep, err := ask(c.holderSocket(), request{Verb: "forward", Arg: target})
	if err != nil {
		return err
	}
	fmt.Println(rep.Address)
	return nil
}

// serviceAddress turns NAMESPACE/SERVICE[:PORT] into a name and port that resolve inside.
func serviceAddress(service string) (string, error) {
	path, port, hasPort := strings.Cut(service, ":")
	if !hasPort {
		port = "3306"
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	namespace, name, _ := strings.Cut(path, "/")
	if validation.IsDNS1123Label(namespace) != nil || validation.IsDNS1123Label(name) != nil {
		return "", fmt.Errorf("%q is not NAMESPACE/SERVICE", path)
	}
	return fmt.Sprintf("%s.%s.svc.cluster.local:%s", name, namespace, port), nil
}

// run runs a program to its end and returns its output, which also goes into any error.
func run(name string, args ...string) (string, error) {
	output, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, strings.TrimSpace(string(output)))
	}
	return string(output), nil
}
