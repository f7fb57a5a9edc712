// Package endpoint is a node's HTTP endpoint for logs, exec, attach and port-forward, with the
// routes of upstream's kubelet. It has no listener: the API server passes it the requests
// that it has authorized.
package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/wire"
)

const (
	streamIdleTimeout     = 4 * time.Hour
	streamCreationTimeout = 30 * time.Second
)

// Handler serves one node.
type Handler struct {
	Node string
	// Cluster is the node agent's client.
	Cluster client.Reader
	Runtime runtime.Runtime
	// Volumes measures a Pod's volumes, by name.
	Volumes func(ctx context.Context, pod types.UID) (map[string]runtime.DiskUsage, error)
	// Disks may be nil.
	Disks http.Handler
	Now   func() time.Time
	// Simulated says that the runtime knows its use of CPU at any one moment.
	Simulated bool
}

// ServeHTTP answers /healthz, /pods, /disks and /ACTION/NAMESPACE/POD[/CONTAINER].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == disks.Path && h.Disks != nil {
		h.Disks.ServeHTTP(w, r)
		return
	}
	parts := append(strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/"), "", "", "")
	if serve := nodeActions[parts[0]]; serve != nil {
		serve(h, w, r, client.List[*corev1.Pod](h.Cluster, client.Scope{Node: h.Node}.Query()))
		return
	}
	if podActions[parts[0]] == nil {
		http.NotFound(w, r)
		return
	}
	pods := client.List[*corev1.Pod](h.Cluster, client.Scope{Node: h.Node, Namespace: parts[1], Name: parts[2]}.Query())
	err := error(apierrors.NewNotFound(corev1.Resource("pods"), parts[2]))
	if len(pods) == 1 && parts[2] != "" {
		err = podActions[parts[0]](h, w, r, pods[0], parts[3])
	}
	if err != nil {
		refuse(w, err)
	}
}

var nodeActions = map[string]func(*Handler, http.ResponseWriter, *http.Request, []*corev1.Pod){
	"healthz": (*Handler).health, "pods": (*Handler).listPods, "stats": (*Handler).stats, "metrics": (*Handler).metrics,
}

var podActions = map[string]func(h *Handler, w http.ResponseWriter, r *http.Request, pod *corev1.Pod, container string) error{
	"containerLogs": (*Handler).logs,
	"attach":        (*Handler).attach,
	"exec":          (*Handler).exec,
	"portForward": func(h *Handler, w http.ResponseWriter, r *http.Request, pod *corev1.Pod, _ string) error {
		return h.portForward(w, r, pod)
	},
}

// Actions lists the words that a path can start with.
func Actions() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(nodeActions)), maps.Keys(podActions))
}

func (*Handler) health(w http.ResponseWriter, _ *http.Request, _ []*corev1.Pod) {
	_, _ = w.Write([]byte("ok")) // a client that has gone cannot be told
}

func (*Handler) listPods(w http.ResponseWriter, _ *http.Request, pods []*corev1.Pod) {
	list := &wire.List{Kind: corev1.SchemeGroupVersion.WithKind("PodList")}
	for _, pod := range pods {
		list.Items = append(list.Items, pod)
	}
	w.Header().Set("Content-Type", string(wire.JSON))
	_ = wire.JSON.WriteList(w, list) // a client that has gone cannot be told
}

func refuse(w http.ResponseWriter, err error) {
	known, is := errors.AsType[*apierrors.StatusError](err)
	if !is {
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // a client that has gone cannot be told
}

func badRequest(format string, args ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, args...))
}

// statusOf returns an empty status for a container that has none yet.
func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}}
}
