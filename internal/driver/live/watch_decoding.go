package live

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These are protobuf field numbers of metav1.WatchEvent, and of the runtime.RawExtension in it.
const (
	eventTypeField   = 1
	eventObjectField = 2
	rawField         = 1
)

// unreadFields says, by kind, which fields of a watched object nothing reads. They are most of a pod's bytes. The
// managedFields of other kinds go to Options.OnObject.
func unreadFields(wholePods bool) map[string]fieldSet {
	metadata := fieldSet{17: wholeField} // managedFields
	container := fieldSet{
		3:  wholeField, // command
		4:  wholeField, // args
		7:  wholeField, // env
		10: wholeField, // livenessProbe
		11: wholeField, // readinessProbe
		12: wholeField, // lifecycle
		13: wholeField, // terminationMessagePath
		14: wholeField, // imagePullPolicy
		15: wholeField, // securityContext
		19: wholeField, // envFrom
		20: wholeField, // terminationMessagePolicy
		22: wholeField, // startupProbe
	}
	volume := fieldSet{2: {26: {1: wholeField}}}             // volumeSource.projected.sources
	spec := fieldSet{1: volume, 2: container, 20: container} // volumes, containers and initContainers
	pod := fieldSet{metadataField: metadata, 2: spec}
	if wholePods {
		pod = fieldSet{metadataField: metadata}
	}
	return map[string]fieldSet{"Pod": pod, "Node": {metadataField: metadata}, "Lease": {metadataField: metadata}}
}

// fieldSet selects fields of a protobuf message. Its index is a field's number. An element is nil, wholeField, or a set of
// the fields within that field.
type fieldSet []fieldSet

var wholeField = fieldSet{}

// removeFrom appends a message to out, without the selected fields. It leaves malformed bytes for the decoder to report.
func (s fieldSet) removeFrom(out, message []byte) []byte {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		switch {
		case length < 0:
			return append(out, message...)
		case int(number) >= len(s) || s[number] == nil || wireType != protowire.BytesType:
			out = append(out, message[:length]...)
		case len(s[number]) > 0:
			inner, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			out = protowire.AppendTag(out, number, wireType)
			start := len(out)
			out = s[number].removeFrom(out, inner)
			size := protowire.AppendVarint(make([]byte, 0, 10), uint64(len(out)-start))
			out = slices.Insert(out, start, size...)
		}
		message = message[length:]
	}
	return out
}

// skippingCodecs are codecs whose protobuf watches leave out some fields before they decode an object.
type skippingCodecs struct {
	runtime.NegotiatedSerializer
	mediaTypes []runtime.SerializerInfo
}

func newSkippingCodecs(codecs runtime.NegotiatedSerializer, unread map[string]fieldSet) skippingCodecs {
	mediaTypes := slices.Clone(codecs.SupportedMediaTypes())
	for i, info := range mediaTypes {
		if info.MediaType == runtime.ContentTypeProtobuf {
			stream := *info.StreamSerializer
			stream.Serializer = skippingEventDecoder{Serializer: stream.Serializer, unread: unread}
			mediaTypes[i].StreamSerializer = &stream
		}
	}
	return skippingCodecs{NegotiatedSerializer: codecs, mediaTypes: mediaTypes}
}

func (c skippingCodecs) SupportedMediaTypes() []runtime.SerializerInfo { return c.mediaTypes }

// skippingEventDecoder decodes a watch event, whose object stays encoded.
type skippingEventDecoder struct {
	runtime.Serializer
	unread map[string]fieldSet
}

func (d skippingEventDecoder) Decode(
	frame []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	event, isEvent := into.(*metav1.WatchEvent)
	envelope, isProtobuf := bytes.CutPrefix(field(frame, eventObjectField, rawField), []byte(protobufPrefix))
	unread := d.unread[string(field(envelope, typeField, kindField))]
	if !isEvent || !isProtobuf || unread == nil {
		return d.Serializer.Decode(frame, defaults, into)
	}
	event.Type = string(field(frame, eventTypeField))
	raw := append(make([]byte, 0, len(envelope)/2), protobufPrefix...)
	event.Object.Raw = fieldSet{objectField: unread}.removeFrom(raw, envelope)
	return event, nil, nil
}
