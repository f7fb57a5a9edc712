package server

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/api"
)

// A Pod's node answers its logs, exec, attach and port-forward. The server checks the request and
// passes it on, in the form that upstream's kubelet takes.

func (c *call) logs() error {
	pod, container, err := c.container()
	if err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	c.query.Del("container")
	return c.toNodeOf(pod, path.Join("/containerLogs", pod.Namespace, pod.Name, container), c.query)
}

func (c *call) exec() error {
	pod, container, err := c.container()
	if err != nil {
		return err
	}
	if err := c.admitConnection(&corev1.PodExecOptions{
		TypeMeta: optionsKind("PodExecOptions"), Container: container, Command: c.query["command"],
		Stdin: c.flag("stdin"), Stdout: c.flag("stdout"), Stderr: c.flag("stderr"), TTY: c.flag("tty"),
	}); err != nil {
		return err
	}
	return c.toNodeOf(pod, path.Join("/exec", pod.Namespace, pod.Name, container), c.withStreams(url.Values{corev1.ExecCommandParam: c.query["command"]}))
}

func (c *call) attach() error {
	pod, container, err := c.container()
	if err != nil {
		return err
	}
	if err := c.admitConnection(&corev1.PodAttachOptions{
		TypeMeta: optionsKind("PodAttachOptions"), Container: container,
		Stdin: c.flag("stdin"), Stdout: c.flag("stdout"), Stderr: c.flag("stderr"), TTY: c.flag("tty"),
	}); err != nil {
		return err
	}
	return c.toNodeOf(pod, path.Join("/attach", pod.Namespace, pod.Name, container), c.withStreams(url.Values{}))
}

// withStreams adds to a query the streams that the client asked for, under the node's names.
func (c *call) withStreams(query url.Values) url.Values {
	for ours, theirs := range map[string]string{
		"stdin": corev1.ExecStdinParam, "stdout": corev1.ExecStdoutParam, "stderr": corev1.ExecStderrParam, "tty": corev1.ExecTTYParam,
	} {
		if c.flag(ours) {
			query.Set(theirs, "1")
		}
	}
	return query
}

func (c *call) portForward() error {
	pod, err := c.pod()
	if err != nil {
		return err
	}
	if err := c.admitConnection(&corev1.PodPortForwardOptions{TypeMeta: optionsKind("PodPortForwardOptions")}); err != nil {
		return err
	}
	return c.toNodeOf(pod, path.Join("/portForward", pod.Namespace, pod.Name), url.Values{corev1.PortHeader: c.query["ports"]})
}

func (c *call) pod() (*corev1.Pod, error) {
	obj, err := c.API.Get(c.r.Context(), c.kind, c.Key, "")
	pod, _ := obj.(*corev1.Pod)
	return pod, err
}

func (c *call) container() (*corev1.Pod, string, error) {
	pod, err := c.pod()
	if err != nil {
		return nil, "", err
	}
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	switch asked := c.query.Get("container"); {
	case slices.Contains(names, asked):
		return pod, asked, nil
	case asked != "":
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", asked, pod.Name))
	case len(pod.Spec.Containers) == 1:
		return pod, pod.Spec.Containers[0].Name, nil
	default:
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf(
			"a container name must be specified for pod %s, choose one of: [%s]", pod.Name, strings.Join(names, " ")))
	}
}

func (c *call) admitConnection(options runtime.Object) error {
	result := c.API.Connect(c.ctx, api.Connection{User: c.User, Kind: c.kind, Key: c.Key, Subresource: c.Subresource, Options: options})
	c.warn(result.Warnings)
	c.audit.Admitted(result.Annotations)
	return result.Err
}

func (c *call) toNodeOf(pod *corev1.Pod, path string, query url.Values) error {
	if pod.Spec.NodeName == "" {
		return apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
	}
	return c.toNode(pod.Spec.NodeName, path, query)
}

func (c *call) toNode(name, path string, query url.Values) error {
	node := c.Node(name)
	if node == nil {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("node %s has no agent that this server can reach", name))
	}
	forwarded := c.r.Clone(c.r.Context())
	forwarded.URL.Path, forwarded.URL.RawPath, forwarded.URL.RawQuery = path, "", query.Encode()
	node.ServeHTTP(c.w, forwarded)
	return nil
}
