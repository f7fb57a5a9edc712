package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Document is one object of a manifest.
type Document struct {
	metav1.PartialObjectMetadata
	JSON []byte
}

// Documents splits a manifest into its objects. It opens Lists, and passes over empty documents.
func Documents(manifest []byte) (documents []Document, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifest)))
	for number := 1; ; number++ {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			text, err = yaml.YAMLToJSONStrict(text)
		}
		if err == nil {
			documents, err = appendDocument(documents, text)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func appendDocument(documents []Document, data []byte) (_ []Document, err error) {
	var head *struct {
		metav1.PartialObjectMetadata
		Items []json.RawMessage `json:"items"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil || head == nil:
		return documents, err
	case head.APIVersion == "" || head.Kind == "":
		return nil, errors.New("it needs an apiVersion and a kind")
	case head.Name != "":
		return append(documents, Document{head.PartialObjectMetadata, data}), nil
	case head.Items == nil:
		return nil, fmt.Errorf("the %s needs a metadata.name", head.Kind)
	}
	for i := 0; i < len(head.Items) && err == nil; i++ {
		documents, err = appendDocument(documents, head.Items[i])
	}
	return documents, err
}
