package live

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// protobufPrefix comes before the envelope of an object.
const protobufPrefix = "k8s\x00"

// These are protobuf field numbers, of runtime.Unknown (the envelope of a response) and of the object in it.
const (
	typeField            = 1
	kindField            = 2
	objectField          = 2
	metadataField        = 1
	resourceVersionField = 6
)

// decodeResponse decodes the object in a response. It returns nil for a Status.
func decodeResponse(result rest.Result) (cluster.APIObject, error) {
	answer, err := result.Get()
	if err != nil {
		return nil, err
	}
	object, _ := answer.(cluster.APIObject)
	return object, nil
}

// decodeResourceVersion decodes only the resourceVersion of the object in a response, which is all that the engine needs
// after a write. Where that is not possible it decodes the whole response.
func decodeResourceVersion(result rest.Result) (cluster.APIObject, error) {
	body, err := result.Raw()
	envelope, isProtobuf := bytes.CutPrefix(body, []byte(protobufPrefix))
	if err != nil || !isProtobuf || string(field(envelope, typeField, kindField)) == "Status" {
		return decodeResponse(result)
	}
	version := field(envelope, objectField, metadataField, resourceVersionField)
	if len(version) == 0 {
		return decodeResponse(result)
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: string(version)}}, nil
}

// field returns the bytes at a path into nested messages, or nil.
func field(message []byte, path ...protowire.Number) []byte {
	for len(path) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		switch {
		case length < 0:
			return nil
		case number == path[0] && wireType == protowire.BytesType:
			message, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			path = path[1:]
		default:
			message = message[length:]
		}
	}
	return message
}
