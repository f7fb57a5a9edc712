package endpoint

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func (h *Handler) logs(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, container string) error {
	options, previous, err := logOptions(r.URL.Query())
	if err != nil {
		return err
	}
	id, err := runToRead(pod, container, previous)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &logWriter{w: w, flushes: options.Follow}
	if options.Follow {
		_, _ = out.Write(nil) // so that the client of a quiet container gets its answer
	}
	if err = h.Runtime.Logs(r.Context(), id, options, out); err != nil && out.begun {
		panic(http.ErrAbortHandler) // half a log must not pass for a whole one
	}
	return err
}

func runToRead(pod *corev1.Pod, container string, previous bool) (string, error) {
	status := statusOf(pod, container)
	last := status.LastTerminationState.Terminated
	switch {
	case previous && last == nil:
		return "", badRequest("previous terminated container %q in pod %q not found", container, pod.Name)
	case previous:
		return last.ContainerID, nil
	case status.ContainerID != "":
		return status.ContainerID, nil
	case status.State.Waiting == nil:
		return "", badRequest("container %q in pod %q is not available", container, pod.Name)
	}
	why := status.State.Waiting.Reason
	switch why {
	case "ErrImagePull":
		why = "image can't be pulled"
	case "ImagePullBackOff":
		why = "trying and failing to pull image"
	}
	return "", badRequest("container %q in pod %q is waiting to start: %s", container, pod.Name, why)
}

func logOptions(query url.Values) (options runtime.LogOptions, previous bool, err error) {
	number := func(name string, least int64) *int64 {
		if !query.Has(name) {
			return nil
		}
		n, malformed := strconv.ParseInt(query.Get(name), 10, 64)
		if malformed != nil || n < least {
			err = badRequest("%s must be a number no less than %d", name, least)
		}
		return &n
	}
	flag := func(name string) bool {
		set, _ := strconv.ParseBool(query.Get(name)) // left out is false
		return set
	}
	options = runtime.LogOptions{
		Follow: flag("follow"), Timestamps: flag("timestamps"), TailLines: number("tailLines", 0), LimitBytes: number("limitBytes", 1),
	}
	switch seconds := number("sinceSeconds", 1); {
	case seconds != nil && query.Has("sinceTime"):
		err = badRequest("at most one of sinceTime and sinceSeconds may be given")
	case seconds != nil:
		options.Since = time.Now().Add(-time.Duration(min(*seconds, 1<<33)) * time.Second)
	case query.Has("sinceTime"):
		var malformed error
		if options.Since, malformed = time.Parse(time.RFC3339, query.Get("sinceTime")); malformed != nil {
			err = badRequest("sinceTime: %v", malformed)
		}
	}
	return options, flag("previous"), err
}

type logWriter struct {
	w              http.ResponseWriter
	flushes, begun bool
}

func (l *logWriter) Write(data []byte) (int, error) {
	l.begun = true
	n, err := l.w.Write(data)
	if err == nil && l.flushes {
		err = http.NewResponseController(l.w).Flush()
	}
	return n, err
}
