package revision

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/object"
)

// Hash returns a short name for a template. Each collision gives it another.
func Hash(template *corev1.PodTemplateSpec, collisions *int32) string {
	encoded, _ := template.DeepCopy().Marshal() // it was stored in this encoding
	if collisions != nil && *collisions > 0 {
		encoded = strconv.AppendInt(encoded, int64(*collisions), 10)
	}
	hash := fnv.New32a()
	_, _ = hash.Write(encoded) // never fails
	// These are the characters that people know from such names.
	return strings.Map(func(digit rune) rune { return rune("456789bcdf"[digit-'0']) }, strconv.FormatUint(uint64(hash.Sum32()), 10))
}

// Name returns the name of the object that holds one of an owner's templates.
func Name(owner, hash string) string {
	prefix := owner[:min(len(owner), validation.DNS1123SubdomainMaxLength-len(hash)-1)]
	return strings.TrimRight(prefix, ".") + "-" + hash
}

// HashOf returns the hash that a revision was named with.
func HashOf(r *appsv1.ControllerRevision) string {
	return r.Name[strings.LastIndexByte(r.Name, '-')+1:]
}

// encode returns the strategic merge patch that restores a template. Its keys are sorted:
// kubectl builds the same bytes to learn whether a rollback would change anything.
func encode(template *corev1.PodTemplateSpec) []byte {
	// None of this can fail for a template that was stored.
	var fields map[string]any
	plain, _ := json.Marshal(template.DeepCopy())
	_ = utiljson.Unmarshal(plain, &fields)
	fields["$patch"] = "replace"
	patch, _ := json.Marshal(map[string]any{"spec": map[string]any{"template": fields}})
	return patch
}

// Template returns the template that a revision holds.
func Template(r *appsv1.ControllerRevision) (*corev1.PodTemplateSpec, error) {
	var patch struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if err := utiljson.Unmarshal(r.Data.Raw, &patch); err != nil {
		return nil, fmt.Errorf("ControllerRevision %s holds no Pod template: %w", r.Name, err)
	}
	return &patch.Spec.Template, nil
}

// holds looks past spelling, so that a revision written by another version restarts no Pod.
func holds(r *appsv1.ControllerRevision, template *corev1.PodTemplateSpec, encoded []byte) bool {
	if bytes.Equal(r.Data.Raw, encoded) {
		return true
	}
	held, err := Template(r)
	return err == nil && object.Equal(held, template)
}
