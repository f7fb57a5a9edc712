package explain

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"
)

func counted[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// some lists the first few of many.
func some[T any](all []T) string {
	const shown = 5
	var parts []string
	for _, each := range all[:min(len(all), shown)] {
		parts = append(parts, fmt.Sprint(each))
	}
	if len(all) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), len(all)-shown)
	}
	return strings.Join(parts, ", ")
}

func (q *inquiry) since(t time.Time) string { return duration.HumanDuration(max(q.now.Sub(t), 0)) }

func (q *inquiry) longSince(t time.Time) bool { return q.now.Sub(t) > patience }

// quote returns an event as evidence, or nothing for nil.
func (q *inquiry) quote(event *corev1.Event) []string {
	if event == nil {
		return nil
	}
	return []string{fmt.Sprintf("Event %s, %s ago: %s", event.Reason, q.since(lastSeen(event)), strings.TrimSpace(event.Message))}
}

// amountOf turns the scheduler's number into a quantity.
func amountOf(name corev1.ResourceName, value int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(value, resource.DecimalSI)
	case name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return *resource.NewQuantity(value, resource.BinarySI)
	}
	return *resource.NewQuantity(value, resource.DecimalSI)
}

func valueOf(name corev1.ResourceName, amount resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

func amount(name corev1.ResourceName, value int64) string {
	const mebibyte = 1 << 20
	quantity := amountOf(name, value)
	if quantity.Format == resource.BinarySI && value > mebibyte {
		quantity = amountOf(name, value/mebibyte*mebibyte)
	}
	return quantity.String()
}
