package configfile

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Webhook is the server that a kubeconfig leads to.
type Webhook struct {
	url    string
	client *http.Client
}

// ReadWebhook reads a kubeconfig. timeout limits each call.
func ReadWebhook(path string, timeout time.Duration) (*Webhook, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("current-context must lead to a cluster with a server")
	} else if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return &Webhook{config.Host, &http.Client{
		Transport: transport, Timeout: timeout,
		// The transport would take the file's credentials wherever a redirect led.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Post sends JSON. The server may get it twice.
func (w *Webhook) Post(ctx context.Context, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// An empty idempotency key is not sent, but lets the transport retry on a stale connection.
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "Idempotency-Key": nil}
	return w.client.Do(request)
}

// Close drops the connections that are kept.
func (w *Webhook) Close() { utilnet.CloseIdleConnectionsFor(w.client.Transport) }
