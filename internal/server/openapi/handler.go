// Package openapi serves the OpenAPI documents that describe the API, in versions 2 and 3.
package openapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/munnerz/goautoneg"
)

const (
	jsonType     = "application/json"
	protobufType = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	// oldProtobufType is what client-go asks for. It is not a valid Content-Type.
	oldProtobufType = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
)

// document is kept compressed, which takes far less memory and is how clients ask for it.
type document struct {
	contentType, hash string
	compressed        []byte
}

type lazyDocument func() (*document, error)

func (build lazyDocument) content() ([]byte, error) {
	doc, err := build()
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(doc.compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// lazily names a document by hash or, if that is empty, by its content.
func lazily(contentType, hash string, build func() ([]byte, error)) lazyDocument {
	return sync.OnceValues(func() (*document, error) {
		content, err := build()
		if err != nil {
			return nil, err
		}
		var buffer bytes.Buffer
		compressor, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed) // the level is valid
		if _, err := compressor.Write(content); err != nil {
			return nil, err
		}
		if err := compressor.Close(); err != nil {
			return nil, err
		}
		if hash == "" {
			hash = fmt.Sprintf("%X", sha256.Sum256(content))
		}
		return &document{contentType, hash, bytes.Clone(buffer.Bytes())}, nil
	})
}

// offer holds the forms of one document, by the media type that asks for each.
type offer map[string]lazyDocument

func (o offer) choose(accept string) lazyDocument {
	for _, clause := range goautoneg.ParseAccept(cmp.Or(accept, jsonType)) {
		mediaType := clause.Type + "/" + clause.SubType
		if mediaType == "*/*" || mediaType == "application/*" {
			mediaType = jsonType
		}
		if build := o[mediaType]; build != nil {
			return build
		}
	}
	return nil
}

func (o offer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	build := o.choose(r.Header.Get("Accept"))
	if build == nil {
		http.Error(w, "this document is not served in any accepted media type", http.StatusNotAcceptable)
		return
	}
	doc, err := build()
	if err != nil {
		http.Error(w, "building the OpenAPI document: "+err.Error(), http.StatusInternalServerError)
		return
	}
	switch r.URL.Query().Get("hash") {
	case "":
	case doc.hash:
		w.Header().Set("Cache-Control", "public, immutable, max-age=31536000")
	default:
		http.Redirect(w, r, r.URL.Path+"?hash="+doc.hash, http.StatusMovedPermanently)
		return
	}
	etag := strconv.Quote(doc.hash)
	w.Header().Set("ETag", etag)
	w.Header().Set("Vary", "Accept, Accept-Encoding")
	if strings.Contains(r.Header.Get("If-None-Match"), etag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}

	w.Header().Set("Content-Type", doc.contentType)
	var body io.Reader = bytes.NewReader(doc.compressed)
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
	} else if body, err = gzip.NewReader(body); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.Copy(w, body) // fails only if the client has gone
}
