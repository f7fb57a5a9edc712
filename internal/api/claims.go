package api

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const (
	nodePortPrefix = "nodeport-"
	allocatorName  = "ipallocator.k8s.io"
	// abandonedAfter is how long a claim may wait for its Service before another can take it.
	abandonedAfter = time.Minute
	// maxLostClaims ends the tries for a leftover claim that admission will not let go.
	maxLostClaims = 32
)

// claim names the object that reserves an address or node port for one Service.
//
// A Service is stored only while its new claims stand, and a claim is removed only while
// its Service stays as it was when seen not to use it. So no two Services get one value,
// however many servers write, and a claim left by a crash can be removed at any time.
type claim struct {
	kind *kinds.Kind
	name string
}

func addressClaim(address netip.Addr) claim { return claim{kinds.IPAddress, address.String()} }

func portClaim(port int32) claim {
	return claim{kinds.RangeAllocation, nodePortPrefix + strconv.Itoa(int(port))}
}

func claimsOf(obj object.Object) []claim {
	service, is := obj.(*corev1.Service)
	if !is {
		return nil
	}
	var claims []claim
	for _, text := range service.Spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil {
			claims = append(claims, addressClaim(address))
		}
	}
	for _, port := range nodePortsOf(service) {
		if c := portClaim(*port.number); *port.number != 0 && !slices.Contains(claims, c) {
			claims = append(claims, c)
		}
	}
	return claims
}

func (c claim) object(holder object.Key) object.Object {
	if c.kind == kinds.RangeAllocation {
		return &corev1.RangeAllocation{ObjectMeta: metav1.ObjectMeta{Name: c.name}, Data: []byte(holder.String())}
	}
	return &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: map[string]string{
			networkingv1.LabelIPAddressFamily: string(familyOf(netip.MustParseAddr(c.name))),
			networkingv1.LabelManagedBy:       allocatorName,
		}},
		Spec: networkingv1.IPAddressSpec{
			ParentRef: &networkingv1.ParentReference{Resource: kinds.Service.Plural, Namespace: holder.Namespace, Name: holder.Name},
		},
	}
}

// holderOf reports false for an IPAddress that someone else made and manages.
func holderOf(obj object.Object) (object.Key, bool) {
	switch c := obj.(type) {
	case *corev1.RangeAllocation:
		namespace, name, ok := strings.Cut(string(c.Data), "/")
		return object.Key{Namespace: namespace, Name: name}, ok
	case *networkingv1.IPAddress:
		parent := c.Spec.ParentRef
		return object.Key{Namespace: parent.Namespace, Name: parent.Name}, c.Labels[networkingv1.LabelManagedBy] == allocatorName
	}
	return object.Key{}, false
}

func (a *API) claimRecord(c claim) *store.Record {
	return a.store.Table(c.kind.Resource()).Get(object.Key{Name: c.name})
}

// unused returns a request that removes the claim, if its Service does not use it.
func (a *API) unused(c claim) (Request, bool) {
	obj := a.claimRecord(c).Object()
	holder, ours := holderOf(obj)
	if !ours {
		return Request{}, false
	}
	service := a.store.Table(kinds.Service.Resource()).Get(holder)
	removal := own(Delete, obj)
	removal.Delete.Preconditions = metav1.NewUIDPreconditions(string(obj.GetUID()))
	removal.requires = []store.Requirement{{Resource: kinds.Service.Resource(), Key: holder, Record: service}}
	return removal, !slices.Contains(claimsOf(service.Object()), c)
}

// release removes the claims that are not in use. One that it fails on stays for RepairClaims.
func (a *API) release(ctx context.Context, claims []claim) {
	if removals := a.removals(claims); len(removals) > 0 {
		a.Write(context.WithoutCancel(ctx), removals...)
	}
}

func (a *API) removals(claims []claim) (removals []Request) {
	for _, c := range claims {
		if removal, unused := a.unused(c); unused {
			removals = append(removals, removal)
		}
	}
	return removals
}

// available reports whether a Service may have the value, once any leftover is removed.
func (a *API) available(c claim, service object.Key) bool {
	obj := a.claimRecord(c).Object()
	if obj == nil {
		return true
	}
	holder, _ := holderOf(obj)
	_, unused := a.unused(c)
	// One that a finalizer holds would outlast its removal, and the writer would try it for ever.
	return unused && (holder == service || !held(obj) && a.now().Sub(obj.GetCreationTimestamp().Time) > abandonedAfter)
}

// claim reserves what obj uses and old did not, for the attempt's commit to rely on.
func (w *attempt) claim(obj, old object.Object) error {
	if w.DryRun {
		return nil
	}
	had := claimsOf(old)
	w.claims = append(w.claims, had...)
	holder := object.KeyOf(obj)
	for _, c := range claimsOf(obj) {
		if slices.Contains(had, c) {
			continue
		}
		if current, _ := holderOf(w.api.claimRecord(c).Object()); current != holder && w.api.available(c, holder) {
			w.api.release(w.ctx, []claim{c})
			if err := w.api.Write(w.ctx, own(Create, c.object(holder)))[0].Err; err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
		if current, _ := holderOf(w.Rely(c.kind.Resource(), object.Key{Name: c.name})); current != holder {
			if w.lostClaims++; w.lostClaims == maxLostClaims {
				return w.conflict("%s %q is claimed for another Service, and cannot be freed", c.kind.Kind, c.name)
			}
			return store.ErrConflict
		}
		w.claims = append(w.claims, c)
	}
	return nil
}

// RepairClaims removes the claims that no Service uses, and makes those that are missing.
func (a *API) RepairClaims(ctx context.Context) (err error) {
	var all []claim
	for _, kind := range []*kinds.Kind{kinds.IPAddress, kinds.RangeAllocation} {
		for _, record := range a.store.Table(kind.Resource()).List(object.Query{}) {
			all = append(all, claim{kind, record.Object().GetName()})
		}
	}
	repairs := a.removals(all)
	for _, record := range a.store.Table(kinds.Service.Resource()).List(object.Query{}) {
		for _, c := range claimsOf(record.Object()) {
			if a.claimRecord(c) == nil {
				repairs = append(repairs, own(Create, c.object(object.KeyOf(record.Object()))))
			}
		}
	}
	for _, result := range a.Write(ctx, repairs...) {
		err = cmp.Or(err, result.Err)
	}
	return err
}
