package envtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/pflag"
)

// Etcd returns a stand-in that says that it is healthy, which is all that envtest asks of etcd.
// The API server's stand-in keeps its objects itself.
func Etcd(flags *pflag.FlagSet) StandIn {
	listen := flags.String("listen-client-urls", "", "where to answer /health")
	return func(ctx context.Context) error {
		address, err := url.Parse(*listen)
		if err != nil || address.Scheme != "http" {
			return fmt.Errorf("--listen-client-urls: %q is not one http:// URL", *listen)
		}
		routes := http.NewServeMux()
		routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte(`{"health":"true"}`)) // a client that has gone cannot be told
		})
		server := &http.Server{Addr: address.Host, Handler: routes, ReadHeaderTimeout: time.Minute}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })() // nothing is left to do about an error
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}
