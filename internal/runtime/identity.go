package runtime

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

// StaticID returns the UID of a static Pod with some content. It begins with a hash of the Pod's
// name, so that no Pod of another name can pass for its mirror.
func StaticID(pod *corev1.Pod, content []byte) types.UID {
	return types.UID(nameHash(pod) + shortHash(content))
}

func nameHash(pod *corev1.Pod) string { return shortHash([]byte(pod.Namespace + "/" + pod.Name)) }

// PodID returns the UID under which a runtime knows a Pod of the API. For a mirror Pod that
// is the UID of its static Pod.
func PodID(pod *corev1.Pod) types.UID {
	if static, mirrors := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirrors && strings.HasPrefix(static, nameHash(pod)) {
		return types.UID(static)
	}
	return pod.UID
}
