// Package noderestriction confines a node's writes to its own objects, so that whoever takes
// over one machine cannot draw other workloads, or their Secrets, to it.
package noderestriction

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/object"
)

// write is a request of a node.
type write struct {
	*admission.Request
	ctx  context.Context
	node string
}

// Admit refuses, and changes nothing.
func Admit(ctx context.Context, r *admission.Request) error {
	node, is := r.User.AsNode()
	if !is || r.Operation == admission.Connect {
		return nil
	}
	err := write{r, ctx, node}.check()
	if _, worded := err.(apierrors.APIStatus); err == nil || worded {
		return err
	}
	return apierrors.NewForbidden(r.Resource, r.Key.Name, err)
}

func (w write) check() error {
	if w.node == "" {
		return fmt.Errorf("could not determine node from user %q", w.User.Name)
	}
	subject := w.Object
	if subject == nil {
		subject = w.Old
	}
	switch obj := subject.(type) {
	case *corev1.Pod:
		return w.pod(obj)
	case *policyv1.Eviction:
		return w.eviction()
	case *authenticationv1.TokenRequest:
		return w.token(obj)
	case *corev1.Node:
		return w.itself(obj)
	case *corev1.PersistentVolumeClaim:
		return w.claim(obj)
	case *certificatesv1.CertificateSigningRequest:
		return w.certificate(obj)
	case *coordinationv1.Lease:
		if obj.Namespace != corev1.NamespaceNodeLease {
			return fmt.Errorf("can only access leases in the %q system namespace", corev1.NamespaceNodeLease)
		}
		return w.namedForNode("node lease")
	case *storagev1.CSINode:
		return w.namedForNode("CSINode")
	case *resourcev1.ResourceSlice:
		if obj.Spec.NodeName == nil || *obj.Spec.NodeName != w.node {
			return fmt.Errorf("can only %s ResourceSlice with the same NodeName as the requesting node", strings.ToLower(string(w.Operation)))
		}
	case *corev1.Binding:
		return fmt.Errorf("unexpected pod subresource %q, only 'status' and 'eviction' are allowed", w.Subresource)
	}
	return nil
}

func (w write) namedForNode(what string) error {
	if w.Key.Name != w.node {
		return fmt.Errorf("can only access %s with the same name as the requesting node", what)
	}
	return nil
}

func (w write) itself(node *corev1.Node) error {
	if node.Name != w.node {
		return fmt.Errorf("node %q is not allowed to modify node %q", w.node, node.Name)
	}
	old, _ := w.Old.(*corev1.Node)
	switch {
	case old == nil:
		if reserved := reservedChanges(node.Labels, nil); reserved != "" {
			return fmt.Errorf("node %q is not allowed to set the following labels: %s", w.node, reserved)
		}
	case w.Subresource == "" && !object.Equal(node.Spec.Taints, old.Spec.Taints):
		return fmt.Errorf("node %q is not allowed to modify taints", w.node)
	case !object.Equal(node.OwnerReferences, old.OwnerReferences):
		return fmt.Errorf("node %q is not allowed to modify ownerReferences", w.node)
	default:
		if reserved := reservedChanges(node.Labels, old.Labels); reserved != "" {
			return fmt.Errorf("is not allowed to modify labels: %s", reserved)
		}
	}
	return nil
}

// ownLabels are those of Kubernetes' labels by which a node describes its machine.
var ownLabels = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	corev1.LabelInstanceType, corev1.LabelInstanceTypeStable,
}

// reservedChanges lists the labels that differ and that are an administrator's to set.
func reservedChanges(labels, old map[string]string) string {
	var reserved []string
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(labels)), maps.Keys(old)) {
		value, has := labels[key]
		if before, had := old[key]; (has != had || value != before) && isReserved(key) {
			reserved = append(reserved, key)
		}
	}
	slices.Sort(reserved)
	return strings.Join(slices.Compact(reserved), ", ")
}

func isReserved(label string) bool {
	domain, _, prefixed := strings.Cut(label, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return prefixed && (under("kubernetes.io") || under("k8s.io")) &&
		!under("kubelet.kubernetes.io") && !under("node.kubernetes.io") && !slices.Contains(ownLabels, label)
}

// claim lets a node report on the growth of a volume, and on nothing else.
func (w write) claim(claim *corev1.PersistentVolumeClaim) error {
	old, _ := w.Old.(*corev1.PersistentVolumeClaim)
	if w.Subresource != "status" {
		return errors.New("may only update PVC status")
	}
	rest := object.Shallow(claim)
	rest.ResourceVersion, rest.ManagedFields = old.ResourceVersion, old.ManagedFields
	rest.Status.Capacity, rest.Status.Conditions = old.Status.Capacity, old.Status.Conditions
	rest.Status.AllocatedResources, rest.Status.AllocatedResourceStatuses = old.Status.AllocatedResources, old.Status.AllocatedResourceStatuses
	if !object.Equal(rest, old) {
		return fmt.Errorf("node %q is not allowed to update fields other than status.quantity and status.conditions", w.node)
	}
	return nil
}

func (w write) certificate(request *certificatesv1.CertificateSigningRequest) error {
	if signer := request.Spec.SignerName; w.Operation != admission.Create ||
		signer != certificatesv1.KubeletServingSignerName && signer != certificatesv1.KubeAPIServerClientKubeletSignerName {
		return nil
	}
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return errors.New("unable to parse csr: it is not PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return fmt.Errorf("unable to parse csr: %w", err)
	}
	if parsed.Subject.CommonName != w.User.Name {
		return fmt.Errorf("can only create a node CSR with CN=%s", w.User.Name)
	}
	return nil
}
