package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
)

const tokenSecrets = "/api/v1/namespaces/kube-system/secrets"

// tokens is a cluster's store of them.
type tokens struct {
	join.Server
	authority *x509.Certificate
}

func tokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "token", Short: "Manage the tokens with which machines join"}
	add := func(use, short string, args cobra.PositionalArgs, run func(context.Context, tokens, []string) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Args: args}
		dir := addDirFlag(sub)
		sub.RunE = func(_ *cobra.Command, args []string) error {
			t, err := tokensOf(dir)
			if err != nil {
				return err
			}
			return run(sub.Context(), t, args)
		}
		command.AddCommand(sub)
		return sub
	}
	var life time.Duration
	add("create", "Print a new token", cobra.NoArgs, func(ctx context.Context, t tokens, _ []string) error {
		return t.create(ctx, life)
	}).Flags().DurationVar(&life, "ttl", 24*time.Hour, "how long it holds; 0 is for ever")
	add("list", "List the tokens, without their secrets", cobra.NoArgs, func(ctx context.Context, t tokens, _ []string) error { return t.list(ctx) })
	add("delete ID", "End a token; the nodes that joined with it stay", cobra.ExactArgs(1), func(ctx context.Context, t tokens, args []string) error {
		id, _, _ := strings.Cut(args[0], ".")
		return t.Call(ctx, http.MethodDelete, tokenSecrets+"/"+join.SecretPrefix+url.PathEscape(id), nil, nil)
	})
	command.AddCommand(serverTokenCommand())
	return command
}

func serverTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "server",
		Short: "Print the token with which a further server gets the cluster's keys",
		Long:  "Print the token with which a further server gets the cluster's keys from etcd.\nIt never changes, so guard it as you do the data directory.",
		Args:  cobra.NoArgs,
	}
	flag := addDirFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		dir, err := datadir.Open(flag.latest())
		if err != nil {
			return err
		}
		if !dir.Has(datadir.OnEtcd) {
			return fmt.Errorf("%s is not that of a server on etcd, so no other server can share its cluster", dir.Root)
		}
		keys, err := dir.Keys()
		if err == nil {
			fmt.Println(keys.ServerToken())
		}
		return err
	}
	return command
}

func tokensOf(dir *dirFlag) (t tokens, err error) {
	var authority []byte
	if t.Server, authority, err = serverOf(dir); err != nil {
		return t, err
	}
	authorities, err := cert.ParseCertsPEM(authority)
	if err != nil {
		return t, fmt.Errorf("the cluster's kubeconfig: %w", err)
	}
	t.authority = authorities[0]
	return t, nil
}

func (t tokens) create(ctx context.Context, life time.Duration) error {
	var until time.Time
	if life < 0 {
		return fmt.Errorf("a token cannot hold for %v: choose a --ttl such as 24h", life)
	} else if life > 0 {
		until = time.Now().Add(life)
	}
	token := join.NewToken(t.authority)
	if err := t.Call(ctx, http.MethodPost, tokenSecrets, token.Secret(until), nil); err != nil {
		return err
	}
	fmt.Println(token)
	return nil
}

func (t tokens) list(ctx context.Context) error {
	var found corev1.SecretList
	if err := t.Call(ctx, http.MethodGet, tokenSecrets+"?fieldSelector=type="+string(corev1.SecretTypeBootstrapToken), nil, &found); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tEXPIRES")
	for _, secret := range found.Items {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", secret.Data["token-id"], cmp.Or(string(secret.Data["expiration"]), "never"))
	}
	return table.Flush()
}
