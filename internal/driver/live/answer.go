package live

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The numbers of fields, in the envelope of a protobuf answer and in the object that it holds.
const (
	typeField, kindField, objectField   = 1, 2, 2
	metadataField, resourceVersionField = 1, 6
)

// wholeAnswer returns the object in an answer, if it has one.
func wholeAnswer(result rest.Result) (cluster.APIObject, error) {
	answer, err := result.Get()
	if err != nil {
		return nil, err
	}
	object, _ := answer.(cluster.APIObject)
	return object, nil
}

// briefAnswer may leave out all of the object but its resourceVersion, which is all that the engine needs of a write.
func briefAnswer(result rest.Result) (cluster.APIObject, error) {
	body, err := result.Raw()
	if envelope, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); err == nil && isProtobuf && string(field(envelope, typeField, kindField)) != "Status" {
		if version := field(envelope, objectField, metadataField, resourceVersionField); len(version) > 0 {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: string(version)}}, nil
		}
	}
	return wholeAnswer(result)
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
