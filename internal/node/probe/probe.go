// Package probe carries out the probes and hooks of real containers.
package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/runtime"
)

const (
	maxOutputBytes = 10 << 10
	maxRedirects   = 10
)

// Prober implements runtime.Prober.
type Prober struct {
	Runtime runtime.Runtime
}

// impossible is the error of a probe that could not be made.
type impossible struct{ error }

// Probe implements runtime.Prober.
func (p Prober) Probe(ctx context.Context, target runtime.ProbeTarget) runtime.ProbeResult {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(target.Probe.TimeoutSeconds)*time.Second)
	defer cancel()
	var err error
	switch handler := target.Probe.ProbeHandler; {
	case handler.Exec != nil:
		if err = p.execute(ctx, target, handler.Exec.Command); ctx.Err() != nil {
			err = fmt.Errorf("command timed out: %q timed out after %ds", strings.Join(handler.Exec.Command, " "), target.Probe.TimeoutSeconds)
		}
	case handler.HTTPGet != nil:
		var code int
		if code, err = get(ctx, target, handler.HTTPGet, "kube-probe"); err == nil && (code < http.StatusOK || code >= http.StatusBadRequest) {
			err = fmt.Errorf("HTTP probe failed with statuscode: %d", code)
		}
	case handler.TCPSocket != nil:
		err = connect(ctx, target, handler.TCPSocket.Host, handler.TCPSocket.Port)
	default:
		err = checkHealth(ctx, target)
	}
	if err != nil {
		return runtime.ProbeResult{Message: err.Error(), Unknown: errors.As(err, new(impossible))}
	}
	return runtime.ProbeResult{Passed: true}
}

// Hook implements runtime.Prober. As upstream, it takes any HTTP answer for success.
func (p Prober) Hook(ctx context.Context, target runtime.ProbeTarget, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Exec != nil:
		return p.execute(ctx, target, hook.Exec.Command)
	case hook.HTTPGet != nil:
		_, err := get(ctx, target, hook.HTTPGet, "kube-lifecycle")
		return err
	default:
		return errors.New("a hook cannot be a tcpSocket")
	}
}

// firstBytes keeps the start of what two streams write.
type firstBytes struct {
	mu   sync.Mutex
	kept []byte
}

func (f *firstBytes) Write(data []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept = append(f.kept, data[:min(len(data), maxOutputBytes-len(f.kept))]...)
	return len(data), nil
}

func (p Prober) execute(ctx context.Context, target runtime.ProbeTarget, command []string) error {
	var output firstBytes
	code, err := p.Runtime.Exec(ctx, target.ContainerID, command, runtime.Streams{Stdout: &output, Stderr: &output})
	if err != nil {
		return impossible{err}
	} else if code != 0 {
		return errors.New(strings.ToValidUTF8(string(output.kept), "?"))
	}
	return nil
}

func addressOf(target runtime.ProbeTarget, host string, port intstr.IntOrString) (string, error) {
	number := port.IntVal
	for _, declared := range target.Container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = declared.ContainerPort
		}
	}
	if number == 0 {
		return "", impossible{fmt.Errorf("the container has no port named %q", port.StrVal)}
	}
	return net.JoinHostPort(cmp.Or(host, target.Address.String()), strconv.Itoa(int(number))), nil
}

func connect(ctx context.Context, target runtime.ProbeTarget, host string, port intstr.IntOrString) error {
	address, err := addressOf(target, host, port)
	if err != nil {
		return err
	}
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

var probeClient = &http.Client{
	// A Pod's certificate is never for its address, so upstream checks none either.
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if next.URL.Hostname() != before[0].URL.Hostname() {
			return http.ErrUseLastResponse // a Pod must not send the node elsewhere
		}
		if len(before) >= maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	},
}

func get(ctx context.Context, target runtime.ProbeTarget, action *corev1.HTTPGetAction, agent string) (code int, err error) {
	request, err := requestFor(ctx, target, action, agent)
	if err != nil {
		return 0, err
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxOutputBytes))
	return response.StatusCode, err
}

func requestFor(ctx context.Context, target runtime.ProbeTarget, action *corev1.HTTPGetAction, agent string) (*http.Request, error) {
	address, err := addressOf(target, action.Host, action.Port)
	if err != nil {
		return nil, err
	}
	where := url.URL{Scheme: strings.ToLower(string(action.Scheme)), Host: address, Path: action.Path}
	if parsed, err := url.Parse(action.Path); err == nil {
		where.Path, where.RawPath, where.RawQuery = parsed.Path, parsed.RawPath, parsed.RawQuery
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, where.String(), nil)
	if err != nil {
		return nil, err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	for name, value := range map[string]string{"User-Agent": agent + "/1.36", "Accept": "*/*"} {
		if request.Header[name] == nil {
			request.Header.Set(name, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), address)
	return request, nil
}
