package loop

import (
	"slices"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
)

// filling returns as many writes as close the gate.
func filling(kind *kinds.Kind) []client.Write {
	return slices.Repeat([]client.Write{{Resource: kind.Resource()}}, maxWritesUnderWay)
}

func TestComponentsTakeTurnsAtTheGate(t *testing.T) {
	v := NewVirtual(1, time.Unix(0, 0), nil)
	g := &gate{driver: v.world}
	var busy, quiet lane
	var order []string
	send := func(l *lane, name string, kind *kinds.Kind) {
		g.send(l, filling(kind), func() { order = append(order, name) })
	}
	for _, name := range []string{"a", "b", "c"} {
		send(&busy, name, kinds.Pod)
	}
	send(&quiet, "other", kinds.Pod)
	send(&busy, "events", kinds.Event)
	if err := v.Settle(); err != nil {
		t.Fatal(err)
	}
	if want := []string{"a", "events", "other", "b", "c"}; !slices.Equal(order, want) {
		t.Errorf("the calls ran as %v, not %v", order, want)
	}
	if g.underWay != 0 || len(g.waiting) != 0 {
		t.Errorf("%d writes still count, and %d lanes wait", g.underWay, len(g.waiting))
	}
}

func TestALeaseIsRenewedWhileTheGateIsShut(t *testing.T) {
	v := NewVirtual(1, time.Unix(0, 0), nil)
	g := &gate{driver: v.world, underWay: maxWritesUnderWay}
	var node lane
	var ran []string
	g.send(&node, filling(kinds.Pod)[:1], func() { ran = append(ran, "status") })
	g.send(&node, filling(kinds.Lease)[:1], func() { ran = append(ran, "lease") })
	if err := v.Settle(); err != nil || !slices.Equal(ran, []string{"lease"}) {
		t.Errorf("ran %v: %v", ran, err)
	}
}

func TestWritesThatHangHoldNoOthersAtTheGate(t *testing.T) {
	d := &realDriver{}
	g, released := &gate{driver: d}, make(chan struct{})
	var l lane
	g.send(&l, filling(kinds.Pod), func() { <-released })
	g.send(&l, filling(kinds.Pod), func() { close(released) })
	<-released
	if d.halt(); g.underWay != 0 {
		t.Errorf("%d writes still count", g.underWay)
	}
}
