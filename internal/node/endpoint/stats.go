package endpoint

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
)

func (h *Handler) stats(http.ResponseWriter, *http.Request, []*corev1.Pod) {}
