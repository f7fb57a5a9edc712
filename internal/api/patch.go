package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/ownership"
	"github.com/proa-project/proa/internal/wire"
)

// MaxRequestBytes limits a request's body, and what a JSON patch may add by copying.
const MaxRequestBytes = 3 << 20

func init() {
	// The library has no other way to set this. Without it, a short patch that copies a
	// value into itself grows without bound.
	jsonpatch.AccumulatedCopySizeLimit = MaxRequestBytes
}

// patched decodes the result of patching old into the empty object into.
func (w *attempt) patched(old object.Object, patchType types.PatchType, patch []byte, into object.Object) error {
	if err := wire.CheckDepth(patch); err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("error decoding patch: %v", err))
	}
	original, err := json.Marshal(old)
	if err != nil {
		return err
	}
	var result []byte
	var lapses []error
	switch patchType {
	case types.JSONPatchType:
		result, err = applyOperations(original, patch)
	case types.MergePatchType, types.StrategicMergePatchType:
		var fields map[string]any
		if lapses, err = strictjson.UnmarshalStrict(patch, &fields); err != nil {
			return apierrors.NewBadRequest(fmt.Sprintf("error decoding patch: %v", err))
		}
		if patchType == types.MergePatchType {
			result, err = mergePlainly(original, fields)
		} else {
			result, err = mergeStrategically(original, fields, into)
		}
	default:
		err = apierrors.NewBadRequest(fmt.Sprintf("unknown patch type %q", patchType))
	}
	if err != nil {
		return err
	}

	more, err := Decode(w.Kind, wire.JSON, result, into)
	if err == nil {
		err = w.judge(append(lapses, more...))
	}
	if gvk := into.GetObjectKind().GroupVersionKind(); err == nil && gvk != old.GetObjectKind().GroupVersionKind() {
		err = fmt.Errorf("a patch cannot change the kind of an object to %v", gvk)
	}
	if err != nil {
		return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), string(result), err.Error())})
	}
	return nil
}

func applyOperations(original, patch []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding patch: %v", err))
	}
	if len(operations) > wire.MaxPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("The allowed maximum operations in a JSON patch is %d, got %d", wire.MaxPatchOperations, len(operations)))
	}
	result, err := wire.ApplyPatch(operations, original)
	if err != nil {
		return nil, unprocessable(err)
	}
	return result, nil
}

func mergeStrategically(original []byte, patch map[string]any, example object.Object) (result []byte, err error) {
	// The library panics on some malformed directives, such as a map as a merge key.
	defer func() {
		if failure := recover(); failure != nil {
			err = apierrors.NewBadRequest(fmt.Sprintf("malformed strategic merge patch: %v", failure))
		}
	}()
	var fields map[string]any
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(original, &fields); err != nil {
		return nil, err
	}
	if err := checkMerged(fields, patch); err != nil {
		return nil, err
	}
	fields, err = strategicpatch.StrategicMergeMapPatch(fields, patch, example)
	switch {
	case err == nil:
		return json.Marshal(fields)
	case errors.Is(err, mergepatch.ErrNoListOfLists), errors.Is(err, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return nil, unprocessable(err)
	default:
		return nil, apierrors.NewBadRequest(err.Error())
	}
}

// unprocessable has upstream's status, and a message that says what went wrong.
func unprocessable(cause error) error {
	err := apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "", 0, false)
	err.ErrStatus.Message += ": " + cause.Error()
	return err
}

// manifest decodes the body of a server-side apply.
func (w *attempt) manifest() (map[string]any, error) {
	var config map[string]any
	// JSON is YAML too, but a YAML parser reads it ten times more slowly.
	data, lapses, err := w.Patch, []error(nil), error(nil)
	if !json.Valid(data) {
		data, lapses, err = wire.YAMLToJSON(data)
	}
	if err == nil {
		err = wire.CheckDepth(data)
	}
	if err == nil {
		err = wire.JSON.CheckQuantities(data, w.Kind.New())
	}
	if err == nil {
		var more []error
		more, err = strictjson.UnmarshalStrict(data, &config)
		lapses = append(lapses, more...)
	}
	if err == nil {
		err = w.judge(lapses)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("error decoding YAML: %v", err))
	}
	return config, checkApplied(config)
}

func (w *attempt) applied(live object.Object) (object.Object, error) {
	config, err := w.manifest()
	if err != nil {
		return nil, err
	}
	live = object.Shallow(live)
	live.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	obj, err := ownership.Apply(live, config, w.writer(), w.Force)
	if err == nil && w.Kind.Custom != nil {
		_, err = w.Kind.Custom.Prune(obj) // the apply has refused what the schema forbids
	}
	return obj, err
}

func (w *attempt) judge(lapses []error) error {
	warnings, err := JudgeLapses(w.FieldValidation, lapses)
	w.result.Warnings = append(w.result.Warnings, warnings...)
	return err
}

// Decode fills an empty object from a request. Fields that its kind lacks are dropped, and
// come back as lapses.
func Decode(kind *kinds.Kind, format wire.Format, data []byte, into object.Object) (lapses []error, err error) {
	lapses, err = format.Decode(data, into)
	if _, custom := into.(*object.Custom); custom && err == nil {
		var pruned []error
		pruned, err = kind.Custom.Prune(into)
		lapses = append(lapses, pruned...)
	}
	return lapses, err
}

// JudgeLapses turns unknown and repeated fields into warnings, an error or nothing, as a
// request's fieldValidation asks.
func JudgeLapses(fieldValidation string, lapses []error) (warnings []string, err error) {
	switch {
	case len(lapses) == 0 || fieldValidation == metav1.FieldValidationIgnore:
		return nil, nil
	case fieldValidation == metav1.FieldValidationStrict:
		return nil, runtime.NewStrictDecodingError(lapses)
	}
	for _, lapse := range lapses {
		warnings = append(warnings, lapse.Error())
	}
	return warnings, nil
}
