package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func dialThroughAPI(ctx context.Context, c client.Client, config *rest.Config, namespace, addr string) (net.Conn, error) {
	ip, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"status.podIP": ip, "status.phase": string(corev1.PodRunning)}); err != nil {
		return nil, fmt.Errorf("find the pod at %s: %w", ip, err)
	}
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("no running pod has the address %s", ip)
	}
	return Tunnel(ctx, config, &pods.Items[0], port)
}

// Tunnel opens one connection to a port of a pod, as kubectl port-forward does.
func Tunnel(ctx context.Context, config *rest.Config, pod *corev1.Pod, port string) (conn net.Conn, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("forward port %s of %s: %w", port, pod.Name, err)
		}
	}()
	core, err := typedcore.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	session, _, err := spdy.Negotiate(upgrader, &http.Client{Transport: transport}, request, portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}

	// The kubelet connects once it has both streams of a pair.
	var data io.ReadWriter
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		stream, err := session.CreateStream(headers)
		if err != nil {
			session.Close()
			return nil, err
		}
		if data = stream; kind == corev1.StreamTypeError {
			go func() { _, _ = io.Copy(io.Discard, stream) }()
		}
	}
	// A stream has no deadlines, and a pipe has.
	near, far := net.Pipe()
	go func() {
		defer session.Close()
		Splice(far, data)
	}()
	return near, nil
}

// Splice copies both ways until either side ends, and then closes conn.
func Splice(conn net.Conn, other io.ReadWriter) {
	defer conn.Close()
	ended := make(chan struct{}, 2)
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // the two ends report their own errors
		ended <- struct{}{}
	}
	go relay(conn, other)
	go relay(other, conn)
	<-ended
}
