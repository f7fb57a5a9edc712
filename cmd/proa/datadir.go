package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
)

const (
	systemDir  = "/var/lib/proa"
	dirSetting = "PROA_DATA_DIR"
)

// dirFlag is --data-dir.
type dirFlag struct {
	given string
}

func addDirFlag(command *cobra.Command) *dirFlag {
	flag := &dirFlag{}
	command.Flags().StringVar(&flag.given, "data-dir", "",
		"the cluster's directory (default $"+dirSetting+", else "+systemDir+" for root and ~/.local/share/proa for others)")
	cobra.CheckErr(command.MarkFlagDirname("data-dir"))
	return flag
}

func rootOnLinux() bool { return runtime.GOOS == "linux" && os.Geteuid() == 0 }

func (f *dirFlag) chosen() string { return cmp.Or(f.given, os.Getenv(dirSetting)) }

// own returns the directory in which this user starts a cluster.
func (f *dirFlag) own() string {
	switch {
	case f.chosen() != "":
		return f.chosen()
	case rootOnLinux():
		return systemDir
	}
	home, _ := os.UserHomeDir() // without one, the path is relative
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "proa")
}

// latest returns the directory of the cluster that this user started last, with or without sudo.
func (f *dirFlag) latest() string {
	if f.chosen() == "" && startedAt(systemDir).After(startedAt(f.own())) {
		return systemDir
	}
	return f.own()
}

func startedAt(dir string) time.Time {
	file, err := os.Open(filepath.Join(dir, datadir.Kubeconfig))
	if err != nil {
		return time.Time{}
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// kubeconfig returns the path of the latest cluster's kubeconfig.
func (f *dirFlag) kubeconfig() (string, error) {
	dir, err := filepath.Abs(f.latest())
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, datadir.Kubeconfig)
	switch _, err := os.ReadFile(path); {
	case os.IsNotExist(err):
		return "", fmt.Errorf("there is no cluster in %s: start one with `proa up`", dir)
	case os.IsPermission(err):
		return "", fmt.Errorf("%s belongs to another user: run this with sudo", path)
	default:
		return path, err
	}
}

// serverOf returns an administrator's way to the running cluster, and its authority's certificate.
func serverOf(dir *dirFlag) (server join.Server, authority []byte, err error) {
	path, err := dir.kubeconfig()
	if err != nil {
		return server, nil, err
	}
	return serverIn(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
}

// defersToKubeconfig reports whether KUBECONFIG names the cluster, for a command that only uses its API.
func (f *dirFlag) defersToKubeconfig() bool { return f.given == "" && os.Getenv("KUBECONFIG") != "" }

// api returns the way to the cluster for a command that only uses its API.
func (f *dirFlag) api() (server join.Server, err error) {
	if f.defersToKubeconfig() {
		server, _, err = serverIn(clientcmd.NewDefaultClientConfigLoadingRules())
	} else {
		server, _, err = serverOf(f)
	}
	return server, err
}

func serverIn(files *clientcmd.ClientConfigLoadingRules) (server join.Server, authority []byte, err error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(files, nil).ClientConfig()
	if err != nil {
		return server, nil, err
	}
	config.Timeout, server.URL = statusTimeout, config.Host
	server.Client, err = rest.HTTPClientFor(config)
	return server, config.CAData, err
}
