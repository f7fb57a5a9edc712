package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proa-project/proa/internal/inspect"
)

// target has kubectl's flags, for a command that reads any cluster.
type target struct {
	dir       *dirFlag
	files     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func addTargetFlags(command *cobra.Command) *target {
	t := &target{dir: addDirFlag(command), files: clientcmd.NewDefaultClientConfigLoadingRules()}
	command.Flags().StringVar(&t.files.ExplicitPath, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, else that of the cluster in the data directory, else ~/.kube/config)")
	clientcmd.BindOverrideFlags(&t.overrides, command.Flags(), clientcmd.RecommendedConfigOverrideFlags(""))
	for _, rare := range []string{
		"as-uid", "certificate-authority", "client-certificate", "client-key", "cluster", "disable-compression", "insecure-skip-tls-verify",
		"password", "proxy-url", "server", "tls-server-name", "token", "user", "username",
	} {
		cobra.CheckErr(command.Flags().MarkHidden(rare))
	}
	return t
}

// connect returns the cluster, and the namespace that the flags or the context name.
func (t *target) connect() (cluster *inspect.Cluster, namespace string, err error) {
	chosen := t.files.ExplicitPath != "" || t.dir.given == "" && (os.Getenv("KUBECONFIG") != "" || t.overrides.CurrentContext != "" || t.overrides.ClusterInfo.Server != "")
	own, missing := t.dir.kubeconfig()
	if !chosen && missing != nil && t.dir.chosen() != "" {
		return nil, "", missing
	} else if !chosen && missing == nil {
		t.files.ExplicitPath = own
	}
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(t.files, &t.overrides)
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("no kubeconfig names a cluster: give --kubeconfig, or start one with `proa up`")
	}
	if err == nil {
		namespace, _, err = loaded.Namespace()
	}
	if err == nil {
		cluster, err = inspect.Connect(config)
	}
	return cluster, namespace, err
}

// kubectlFlags returns, after connect, those that lead kubectl to the same cluster. They hold no credential.
func (t *target) kubectlFlags() (flags []string) {
	file := t.files.ExplicitPath
	if absolute, err := filepath.Abs(file); err == nil && file != "" {
		file = absolute
	}
	for _, flag := range [][2]string{
		{"kubeconfig", file}, {"context", t.overrides.CurrentContext}, {"cluster", t.overrides.Context.Cluster}, {"user", t.overrides.Context.AuthInfo}, {"server", t.overrides.ClusterInfo.Server},
	} {
		if flag[1] != "" {
			flags = append(flags, "--"+flag[0]+"="+flag[1])
		}
	}
	return flags
}
