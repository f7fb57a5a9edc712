package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/shell"
	"github.com/proa-project/proa/internal/version"
)

func (u *up) banner(running *proa.Cluster) string {
	var text strings.Builder
	if text.WriteString(u.warning); u.notice != "" {
		fmt.Fprintln(&text, u.notice)
	}
	self, where := invocation(), ""
	if u.dir.chosen() != "" {
		where = " --data-dir " + shell.Word(u.DataDir)
	}
	kubeconfig := filepath.Join(u.DataDir, datadir.Kubeconfig)
	fmt.Fprintf(&text, "Kubernetes %s is ready at %s, with %s.\n", version.Kubernetes, running.RESTConfig().Host, describeNodes(u.Nodes, u.simulated(), len(u.pools)))
	fmt.Fprintf(&text, "Its kubeconfig is %s\n\nNext:\n", kubeconfig)
	fmt.Fprintf(&text, "  %s kubectl%s get nodes\n", self, where)
	fmt.Fprintf(&text, "  export KUBECONFIG=%s    # for your own kubectl and helm\n\n", shell.Word(kubeconfig))
	if u.network.Joinable {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(running.RESTConfig().Host, "https://"))
		fmt.Fprintf(&text, "To add a machine, get a token with `%s token create%s`, and run there:\n", self, where)
		fmt.Fprintf(&text, "  sudo proa node --server https://%v:%s --token TOKEN\n\n", hostnode.Address(u.network.Address), port)
	}
	if u.network.Joinable && u.storage.OnEtcd() {
		fmt.Fprintf(&text, "To add a server, start it with the same flags and the --token from `%s token server%s`.\n\n", self, where)
	}
	if !u.detach {
		fmt.Fprintln(&text, "Ctrl-C stops it and keeps the data.")
		return text.String()
	}
	if os.Getenv("SUDO_UID") != "" {
		self = "sudo " + self
	}
	fmt.Fprintf(&text, "`%s down%s` stops it and keeps the data.\n", self, where)
	return text.String()
}

func (u *up) simulated() int {
	total := u.SimNodes
	for _, group := range u.SimNodeGroups {
		total += group.Count
	}
	return total
}

func invocation() string { return shell.Word(os.Args[0]) }

func describeNodes(realNodes, simulated, pools int) string {
	var parts []string
	if realNodes > 0 {
		parts = append(parts, counted(realNodes, "real node"))
	}
	if simulated > 0 {
		parts = append(parts, counted(simulated, "simulated node"))
	}
	if pools > 0 {
		parts = append(parts, counted(pools, "node pool"))
	}
	if len(parts) == 0 {
		return "no nodes"
	}
	return strings.Join(parts, " and ")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
