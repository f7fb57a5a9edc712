package ownership

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/merge"
)

// failure is how upstream answers a manifest that does not fit: code 500, with no reason.
func failure(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: fmt.Sprintf(format, args...),
	}}
}

// conflictError reports conflicts, whose managers are named by their keys.
func conflictError(conflicts merge.Conflicts) error {
	slices.SortStableFunc(conflicts, func(a, b merge.Conflict) int { return strings.Compare(a.Manager, b.Manager) })
	var causes []metav1.StatusCause
	var lines []string
	for i, conflict := range conflicts {
		owner, path := describeManager(conflict.Manager), conflict.Path.String()
		causes = append(causes, metav1.StatusCause{
			Type: metav1.CauseTypeFieldManagerConflict, Message: "conflict with " + owner, Field: path,
		})
		if i == 0 || conflicts[i-1].Manager != conflict.Manager {
			lines = append(lines, "conflicts with "+owner+":")
		}
		lines = append(lines, "- "+path)
	}
	message := fmt.Sprintf("Apply failed with %d conflicts: %s", len(causes), strings.Join(lines, "\n"))
	if len(causes) == 1 {
		message = fmt.Sprintf("Apply failed with 1 conflict: %s: %s", causes[0].Message, causes[0].Field)
	}
	return apierrors.NewApplyConflict(causes, message)
}

func describeManager(key string) string {
	var id identity
	_ = json.Unmarshal([]byte(key), &id) // identity.key wrote it
	text := fmt.Sprintf("%q", id.Name)
	if id.Subresource != "" {
		text += fmt.Sprintf(" with subresource %q", id.Subresource)
	}
	if id.Operation == byUpdate {
		text += " using " + id.APIVersion
	}
	return text
}
