package network_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/proa-project/proa/internal/network"
)

// dropAll adds a chain that drops all at a hook but what a further chain, if one is named, accepts.
func dropAll(t *testing.T, hook *nftables.ChainHook, exceptions string) *nftables.Chain {
	var c nftables.Conn
	table := c.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "filter"})
	base := c.AddChain(&nftables.Chain{
		Table: table, Name: "BASE", Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
	})
	further := c.AddChain(&nftables.Chain{Table: table, Name: exceptions})
	c.AddRule(&nftables.Rule{Table: table, Chain: base, Exprs: []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: exceptions}}})
	check(t, c.Flush())
	t.Cleanup(func() {
		c.DelTable(table)
		check(t, c.Flush())
	})
	return further
}

// eventually repeats a question, for what the host mends by itself.
func (p place) eventually(t *testing.T, address, want string) {
	t.Helper()
	for began := time.Now(); time.Now().Before(began.Add(patience)); {
		if got, _ := p.ask("tcp", address, silence); got == want {
			return
		}
	}
	p.expect(t, "tcp", address, want)
}

func TestPodsPassDockersFirewall(t *testing.T) {
	for _, when := range []string{"before", "after"} {
		t.Run(when, func(t *testing.T) {
			config, log := newConfig(t, "a1"), new(bytes.Buffer)
			config.Log = slog.New(slog.NewTextHandler(log, nil))
			var exceptions *nftables.Chain
			if when == "before" {
				exceptions = dropAll(t, nftables.ChainHookForward, "DOCKER-USER")
			}
			host := open(t, config)
			if when == "after" {
				exceptions = dropAll(t, nftables.ChainHookForward, "DOCKER-USER")
			}
			a, b := newPod(t, host, "a"), newPod(t, host, "b")
			b.serve(t, "b")
			a.eventually(t, b.address+":8080", "b "+a.address)
			check(t, errors.Join(host.Close(), network.Remove(config)))
			if left, err := new(nftables.Conn).GetRules(exceptions.Table, exceptions); len(left) > 0 || err != nil || log.Len() > 0 {
				t.Errorf("%d rules are left (%v), and the log says %q", len(left), err, log)
			}
		})
	}
}

func TestAnotherFirewallIsNamedWithItsCure(t *testing.T) {
	for cure, hook := range map[string]*nftables.ChainHook{"iptables -I FORWARD": nftables.ChainHookForward, "iptables -I INPUT": nftables.ChainHookInput} {
		t.Run(cure, func(t *testing.T) {
			config, log := newConfig(t, "a1"), new(bytes.Buffer)
			config.Log = slog.New(slog.NewTextHandler(log, nil))
			dropAll(t, hook, "mine")
			check(t, open(t, config).Close())
			if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, cure) || !strings.Contains(text, "table filter") {
				t.Errorf("the log says %q", text)
			}
		})
	}
}

func TestFlushedRulesComeBack(t *testing.T) {
	outside := newMachine(t, "out", hostOutside, outsideAddress)
	host := open(t, newConfig(t, "a1"))
	a, b := newPod(t, host, "a"), newPod(t, host, "b")
	b.serve(t, "b")
	services := oneService(web, b)
	for frontend, target := range oneService("10.96.0.81:80", b) {
		services[frontend], target.Affinity = target, time.Hour
	}
	check(t, host.ReplaceServices(services))
	table := &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "proa-a1"}
	for _, damage := range []func(*nftables.Conn){
		(*nftables.Conn).FlushRuleset,
		func(c *nftables.Conn) { c.FlushTable(table) },
		func(c *nftables.Conn) { c.FlushSet(&nftables.Set{Table: table, Name: "endpoints"}) },
	} {
		var c nftables.Conn
		damage(&c)
		check(t, c.Flush())
		a.eventually(t, web, "b "+a.address)
		a.eventually(t, "10.96.0.81:80", "b "+a.address)
		outside.expectNothing(t, b.address+":8080")
	}
}

func TestAHubBehindAFirewallFailsWithTheCure(t *testing.T) {
	config := newConfig(t, "a1")
	config.Site = network.Hub
	dropAll(t, nftables.ChainHookInput, "mine")
	if _, err := network.Open(config); err == nil || !strings.Contains(err.Error(), "iptables -I INPUT") {
		t.Errorf("got %v", err)
	}
}
