//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	fewServices, manyServices = 10, 5000
	endpointChanges           = 3
	// changePause outlasts the second that kube-proxy leaves between two changes of its rules.
	changePause = 1500 * time.Millisecond
)

// The private host takes these addresses, so that the endpoints can be this process.
var endpointAddresses = [2]string{"198.51.100.1", "198.51.100.2"}

func measureServices(ctx context.Context, c *cluster) error {
	for _, text := range endpointAddresses {
		loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}
		if err := netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(text))}); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp4", ":0")
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, conn.LocalAddr().(*net.TCPAddr).IP.String())
			_ = conn.Close()
		}
	}()
	port, made := int32(listener.Addr().(*net.TCPAddr).Port), 0
	for _, step := range []struct {
		row      string
		services int
	}{{"endpoint", fewServices}, {"endpoint-many", max(c.count(manyServices), fewServices+1)}} {
		if !c.wants(step.row) {
			continue
		}
		if err := together(ctx, step.services-made-1, inFlight, func(ctx context.Context, i int) error {
			_, _, err := c.makeService(ctx, made+i, port, endpointAddresses[:]...)
			return err
		}); err != nil {
			return err
		}
		// It is made last, so once it answers the proxy has the others too.
		made = step.services
		if err := c.changeEndpoints(ctx, step.row, made-1, port); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) makeService(ctx context.Context, number int, port int32, addresses ...string) (*corev1.Service, *discoveryv1.EndpointSlice, error) {
	name := fmt.Sprint("service-", number)
	service, err := c.core.Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: &port}},
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
	}
	slice, failed := c.discovery.EndpointSlices(metav1.NamespaceDefault).Create(ctx, slice, metav1.CreateOptions{})
	return service, slice, errors.Join(err, failed)
}

// changeEndpoints times from the request that changes a Service's one endpoint to the first answer from the new one.
func (c *cluster) changeEndpoints(ctx context.Context, row string, number int, port int32) error {
	service, slice, err := c.makeService(ctx, number, port, endpointAddresses[0])
	if err != nil {
		return err
	}
	address := service.Spec.ClusterIP + ":80"
	if err := errors.Join(awaitAnswer(ctx, address, endpointAddresses[0]), pause(ctx, c.Settings.Settle)); err != nil {
		return err
	}
	for i := range endpointChanges * c.Settings.Repeat {
		if err := pause(ctx, changePause); err != nil {
			return err
		}
		next, began := endpointAddresses[(i+1)%2], time.Now()
		slice.Endpoints[0].Addresses = []string{next}
		if slice, err = c.discovery.EndpointSlices(metav1.NamespaceDefault).Update(ctx, slice, metav1.UpdateOptions{}); err != nil {
			return err
		}
		if err := awaitAnswer(ctx, address, next); err != nil {
			return err
		}
		c.record(row, milliseconds(time.Since(began)))
	}
	return nil
}

// awaitAnswer pauses for a fiftieth of the time that it has waited, to leave the processors to the proxy.
func awaitAnswer(ctx context.Context, address, want string) error {
	for began := time.Now(); ; {
		if conn, err := net.DialTimeout("tcp", address, 100*time.Millisecond); err == nil {
			answer, _ := io.ReadAll(conn)
			if _ = conn.Close(); string(answer) == want {
				return nil
			}
		}
		if err := pause(ctx, time.Since(began)/50); err != nil {
			return fmt.Errorf("%s never led to %s: %w", address, want, err)
		}
	}
}
