package server

import (
	"mime"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/wire"
)

// The forms that a client can ask for in place of the objects themselves.
const (
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
)

const formatNames = "application/json, application/yaml, application/vnd.kubernetes.protobuf"

// representation is how a response is to be sent.
type representation struct {
	format wire.Format
	// form is empty for the objects themselves.
	form string
}

func (c *call) negotiate() error {
	accept := c.r.Header.Get("Accept")
	switch first, _, _ := strings.Cut(accept, ","); {
	case accept == "":
		c.as.format = wire.JSON
		return nil
	case first == string(wire.Protobuf) && c.kind.Custom == nil: // client-go's, so worth not parsing
		c.as.format = wire.Protobuf
		return nil
	}
	for _, clause := range goautoneg.ParseAccept(accept) {
		if as := representationOf(clause); c.offers(as) {
			c.as = as
			return nil
		}
	}
	return refusal(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "only the following media types are accepted: "+formatNames)
}

func representationOf(clause goautoneg.Accept) representation {
	as := representation{format: wire.Format(clause.Type + "/" + clause.SubType), form: clause.Params["as"]}
	if as.format == "*/*" || as.format == "application/*" {
		as.format = wire.JSON
	}
	if as.form != "" && (clause.Params["g"] != metav1.GroupName || clause.Params["v"] != "v1") {
		return representation{}
	}
	return as
}

func (c *call) offers(as representation) bool {
	lists := c.Verb == "list" || c.Verb == "deletecollection"
	switch {
	case !known(as.format), as.format == wire.YAML && c.Verb == "watch":
		return false
	case as.form == asTable:
		return as.format != wire.Protobuf && c.Subresource != "scale" && !c.kind.Transient
	case as.form == asMetadata:
		return !lists
	case as.form == asMetadataList:
		return lists
	default:
		return as.form == "" && c.carries(as.format)
	}
}

// carries reports whether the endpoint's own objects have a format.
func (c *call) carries(format wire.Format) bool {
	return known(format) && (format != wire.Protobuf || c.kind.Custom == nil || c.Subresource == "scale")
}

func known(format wire.Format) bool {
	return format == wire.JSON || format == wire.YAML || format == wire.Protobuf
}

func (c *call) mediaType() string {
	header := c.r.Header.Get("Content-Type")
	if !strings.Contains(header, ";") {
		return header
	}
	mediaType, _, _ := mime.ParseMediaType(header) // an empty type is refused by the caller
	return mediaType
}

func (c *call) bodyFormat() (wire.Format, error) {
	if c.r.Header.Get("Content-Type") == "" {
		return wire.JSON, nil
	}
	if format := wire.Format(c.mediaType()); c.carries(format) || known(format) && c.Verb != "create" && c.Verb != "update" {
		return format, nil
	}
	return "", unsupportedBody(formatNames)
}

func unsupportedBody(accepted string) error {
	return refusal(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		"the body of the request was in an unknown format - accepted media types include: "+accepted)
}

func refusal(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}
