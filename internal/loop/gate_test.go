package loop

import (
	"slices"
	"testing"
	"time"
)

func gateOnVirtualClock() (*gate, *Virtual) {
	v := NewVirtual(1, time.Unix(0, 0), nil)
	return &gate{driver: v.world}, v
}

func TestComponentsTakeTurnsAtTheGate(t *testing.T) {
	g, v := gateOnVirtualClock()
	var busy, quiet lane
	var order []string
	send := func(l *lane, name string, first bool) {
		g.send(l, gatedCall{maxWritesUnderWay, func() { order = append(order, name) }}, first)
	}
	for _, name := range []string{"a", "b", "c"} {
		send(&busy, name, false)
	}
	send(&quiet, "lease", false)
	send(&busy, "events", true)
	if err := v.Settle(); err != nil {
		t.Fatal(err)
	}
	if want := []string{"a", "events", "lease", "b", "c"}; !slices.Equal(order, want) {
		t.Errorf("the calls ran as %v, not %v", order, want)
	}
	if g.underWay != 0 || len(g.waiting) != 0 {
		t.Errorf("%d writes still count, and %d lanes wait", g.underWay, len(g.waiting))
	}
}

func TestWritesThatHangHoldNoOthersAtTheGate(t *testing.T) {
	d := &realDriver{}
	g, released := &gate{driver: d}, make(chan struct{})
	var l lane
	g.send(&l, gatedCall{maxWritesUnderWay, func() { <-released }}, false)
	g.send(&l, gatedCall{1, func() { close(released) }}, false)
	<-released
	if d.halt(); g.underWay != 0 {
		t.Errorf("%d writes still count", g.underWay)
	}
}
