package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const timeout = 5 * time.Second

// serve prints "listening on PORT" and then answers:
//
//	/ and /hostname        the hostname
//	/clientip              the caller's address
//	/env/NAME              that variable
//	/resolve/NAME          its addresses, or the error
//	/ready                 200, or 503 between /ready/off and /ready/on
func serve(port string) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	answer := func(pattern string, text func(*http.Request) string) {
		http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintln(w, text(r)) // The caller may have gone.
		})
	}
	answer("/{$}", func(*http.Request) string { return hostname })
	answer("/hostname", func(*http.Request) string { return hostname })
	answer("/env/{name}", func(r *http.Request) string { return os.Getenv(r.PathValue("name")) })
	answer("/clientip", func(r *http.Request) string {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		return host
	})
	answer("/resolve/{name}", func(r *http.Request) string {
		addresses, err := net.LookupHost(r.PathValue("name"))
		if err != nil {
			return err.Error()
		}
		slices.Sort(addresses)
		return strings.Join(addresses, " ")
	})
	var unready atomic.Bool
	answer("/ready/{state}", func(r *http.Request) string {
		unready.Store(r.PathValue("state") == "off")
		return r.PathValue("state")
	})
	http.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) {
		if unready.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	fmt.Println("listening on", port)
	return (&http.Server{ReadHeaderTimeout: timeout}).Serve(listener)
}

func get(url string) error {
	response, err := (&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
