package manifest

import (
	"runtime"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// StreamDecoder receives an object's kind, which is never empty, and its JSON, which it may keep. The JSON of an item of a
// typed list may lack the kind. It is called from several goroutines at once. The functions that it returns are called one
// at a time, in the order of the file, by the goroutine that called Stream.
type StreamDecoder func(kind schema.GroupVersionKind, data []byte) (use func() error)

// batchBytes is about how much JSON one goroutine decodes.
const batchBytes = 256 << 10

// decodeQueue decodes objects in other goroutines, while the file is being split.
type decodeQueue struct {
	decode StreamDecoder
	// filling is the batch that has not started. started has those that have not been used yet, oldest first.
	filling *decodeBatch
	started []*decodeBatch
	// err is the first error from using an object. No object is used after it.
	err error
}

type decodeBatch struct {
	objects []queuedObject
	bytes   int
	done    chan struct{}
}

type queuedObject struct {
	part
	kind schema.GroupVersionKind
	use  func() error
}

// add returns the error of an earlier object, if there has been one.
func (q *decodeQueue) add(kind schema.GroupVersionKind, p part) error {
	if q.filling == nil {
		q.filling = &decodeBatch{done: make(chan struct{})}
	}
	q.filling.objects = append(q.filling.objects, queuedObject{part: p, kind: kind})
	q.filling.bytes += len(p.data)
	if q.filling.bytes >= batchBytes {
		q.start()
		q.useAllBut(2 * runtime.GOMAXPROCS(0))
	}
	return q.err
}

// finish uses the remaining objects, and returns once no goroutine is left.
func (q *decodeQueue) finish() error {
	if q.filling != nil {
		q.start()
	}
	q.useAllBut(0)
	return q.err
}

func (q *decodeQueue) start() {
	batch := q.filling
	q.filling = nil
	q.started = append(q.started, batch)
	go func() {
		defer close(batch.done)
		for i := range batch.objects {
			object := &batch.objects[i]
			object.use = q.decode(object.kind, object.data)
		}
	}()
}

func (q *decodeQueue) useAllBut(batches int) {
	for len(q.started) > batches {
		batch := q.started[0]
		q.started[0] = nil
		q.started = q.started[1:]
		<-batch.done
		for i := 0; i < len(batch.objects) && q.err == nil; i++ {
			q.err = atLine(batch.objects[i].line, batch.objects[i].use())
		}
	}
}
