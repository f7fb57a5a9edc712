package server

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

var patchTypes = []string{
	string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType), string(types.StrategicMergePatchType),
}

var errTooLarge = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", api.MaxRequestBytes))

func (c *call) write() error {
	request, err := c.request()
	if err != nil {
		return err
	}
	result := c.API.Write(c.ctx, request)[0]
	c.warn(result.Warnings)
	c.audit.Admitted(result.Annotations)
	switch {
	case result.Err != nil:
		return result.Err
	case c.Subresource == "binding" || c.kind == kinds.Binding:
		return c.send(http.StatusCreated, typed(metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}))
	case c.Subresource == "eviction":
		return c.send(http.StatusOK, typed(metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusOK}))
	case result.Created:
		return c.sendObject(http.StatusCreated, result.Object)
	case request.Verb == api.Delete && !result.Removed && len(result.Object.GetFinalizers()) > 0:
		return c.sendObject(http.StatusAccepted, result.Object)
	case request.Verb == api.Delete && result.Removed && !c.kind.ReturnsDeleted:
		return c.send(http.StatusOK, typed(metav1.Status{Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{
			Name: c.Key.Name, Group: c.Resource.Group, Kind: c.Resource.Resource, UID: result.Object.GetUID(),
		}}))
	default:
		return c.sendObject(http.StatusOK, result.Object)
	}
}

func (c *call) deleteCollection() error {
	template, err := c.request()
	if err != nil {
		return err
	}
	page, err := c.selected()
	if err != nil {
		return err
	}
	requests := make([]api.Request, len(page.Items))
	for i, obj := range page.Items {
		requests[i] = template
		requests[i].Key = object.KeyOf(obj)
	}
	for _, result := range c.API.Write(c.ctx, requests...) {
		if c.audit.Admitted(result.Annotations); result.Err != nil && !apierrors.IsNotFound(result.Err) {
			return result.Err
		}
	}
	return c.sendPage(page)
}

func (c *call) request() (api.Request, error) {
	request := api.Request{
		Verb: api.Verb(strings.TrimSuffix(c.Verb, "collection")), Kind: c.kind, Key: c.Key, Subresource: c.Subresource,
		User: c.User, DryRun: len(c.query["dryRun"]) > 0,
		Manager: c.query.Get("fieldManager"), FieldValidation: c.query.Get("fieldValidation"),
	}
	body, err := c.body()
	if err != nil {
		return request, err
	}
	switch request.Verb {
	case api.Delete:
		err = c.readDelete(&request, body)
	case api.Patch:
		err = c.readPatch(&request, body)
	default:
		err = c.readObject(&request, body)
	}
	if request.Manager == "" {
		request.Manager = managerOf(c.r.UserAgent())
	}
	return request, err
}

func (c *call) body() ([]byte, error) {
	if c.r.ContentLength > api.MaxRequestBytes {
		return nil, errTooLarge
	}
	if err := c.makeRoomForBody(); err != nil {
		return nil, err
	}
	body := bytes.NewBuffer(make([]byte, 0, max(c.r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(c.w, c.r.Body, api.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("reading the request: %v", err))
	}
	return body.Bytes(), nil
}

// managerOf names a writer that gave no name after its program.
func managerOf(userAgent string) string {
	program, _, _ := strings.Cut(userAgent, "/")
	program = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, program)
	return cmp.Or(strings.ToValidUTF8(program[:min(len(program), validation.FieldManagerMaxLength)], ""), "unknown")
}

func (c *call) readDelete(request *api.Request, body []byte) error {
	var err error
	if len(body) == 0 {
		err = metav1.Convert_url_Values_To_v1_DeleteOptions(&c.query, &request.Delete, nil)
	} else {
		format, unsupported := c.bodyFormat()
		if unsupported != nil {
			return unsupported
		}
		_, err = format.Decode(body, &request.Delete)
	}
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	// A dry run asked for in either place must never delete.
	request.Delete.DryRun = append(request.Delete.DryRun, c.query["dryRun"]...)
	request.DryRun = len(request.Delete.DryRun) > 0
	if len(body) > 0 {
		c.audit.RequestDelete(request.Delete)
	}
	return invalidOptions("DeleteOptions", validation.ValidateDeleteOptions(&request.Delete))
}

func (c *call) readPatch(request *api.Request, body []byte) error {
	mediaType := c.mediaType()
	accepted := patchTypes
	if c.kind.Custom != nil {
		accepted = accepted[:len(accepted)-1] // a strategic merge needs a Go type
	}
	if !slices.Contains(accepted, mediaType) {
		return unsupportedBody(strings.Join(accepted, ", "))
	}
	request.Patch, request.PatchType, request.Force = body, types.PatchType(mediaType), c.flag("force")
	c.audit.RequestPatch(body, request.PatchType)
	options := metav1.PatchOptions{DryRun: c.query["dryRun"], FieldManager: request.Manager, FieldValidation: request.FieldValidation}
	if c.query.Has("force") {
		options.Force = &request.Force
	}
	return invalidOptions("PatchOptions", validation.ValidatePatchOptions(&options, request.PatchType))
}

func (c *call) readObject(request *api.Request, body []byte) error {
	format, err := c.bodyFormat()
	if err != nil {
		return err
	}
	options := metav1.CreateOptions{DryRun: c.query["dryRun"], FieldManager: request.Manager, FieldValidation: request.FieldValidation}
	if problems := validation.ValidateCreateOptions(&options); len(problems) > 0 {
		return invalidOptions(map[api.Verb]string{api.Create: "CreateOptions", api.Update: "UpdateOptions"}[request.Verb], problems)
	}

	obj, wanted := c.emptyBody()
	lapses, err := api.Decode(c.kind, format, body, obj)
	if len(bytes.TrimSpace(body)) == 0 {
		err = &wire.SyntaxError{Cause: errors.New("the request has no body")}
	}
	if _, unreadable := errors.AsType[*wire.SyntaxError](err); unreadable {
		return apierrors.NewBadRequest(fmt.Sprintf("the object provided is unrecognized (must be of type %s): %v", wanted.Kind, err))
	}
	var warnings []string
	if err == nil {
		warnings, err = api.JudgeLapses(request.FieldValidation, lapses)
	}
	sent := obj.GetObjectKind().GroupVersionKind()
	if _, custom := obj.(*object.Custom); custom && err == nil && (sent.Kind == "" || sent.Version == "") {
		return apierrors.NewBadRequest("the object provided is unrecognized (must be of type " + wanted.Kind + "): Object 'Kind' or 'apiVersion' is missing")
	}
	// Older clients send an Eviction in v1beta1, which has the same fields.
	if sent.Version == "" || wanted == api.EvictionKind && sent.Group == wanted.Group && sent.Version == "v1beta1" {
		sent.Group, sent.Version = wanted.Group, wanted.Version
	}
	switch sent.Kind = cmp.Or(sent.Kind, wanted.Kind); {
	case sent.GroupVersion() != wanted.GroupVersion():
		return apierrors.NewBadRequest(fmt.Sprintf(
			"the API version in the data (%s) does not match the expected API version (%s)", sent.GroupVersion(), wanted.GroupVersion()))
	case sent.Kind != wanted.Kind:
		err = errors.New("this is the endpoint of another kind")
	}
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %s: %v", sent.Kind, sent.Version, wanted.Kind, err))
	}
	c.warn(warnings)
	c.audit.RequestObject(obj, wanted)
	request.Object = obj
	return nil
}

// emptyBody returns an object of the kind that the endpoint takes.
func (c *call) emptyBody() (object.Object, schema.GroupVersionKind) {
	switch c.Subresource {
	case "scale":
		return &autoscalingv1.Scale{}, api.ScaleKind
	case "token":
		return &authenticationv1.TokenRequest{}, authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")
	case "eviction":
		return &policyv1.Eviction{}, api.EvictionKind
	case "binding":
		return &corev1.Binding{}, corev1.SchemeGroupVersion.WithKind("Binding")
	default:
		return c.kind.New(), c.kind.GroupVersionKind()
	}
}
