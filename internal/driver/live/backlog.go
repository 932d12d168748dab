package live

import "github.com/muster-k8s/muster/internal/engine"

// backlog holds the requests that wait for a writer. It serves their keys round-robin, so that 500 creates for
// one workload delay another workload by only one request.
type backlog struct {
	bySender map[engine.Sender][]*engine.Request
	// turns has each sender with waiting requests, in the order in which they will be served.
	turns []engine.Sender
}

func (b *backlog) empty() bool { return len(b.turns) == 0 }

func (b *backlog) push(request *engine.Request) {
	if b.bySender == nil {
		b.bySender = map[engine.Sender][]*engine.Request{}
	}
	sender := request.Sender()
	if len(b.bySender[sender]) == 0 {
		b.turns = append(b.turns, sender)
	}
	b.bySender[sender] = append(b.bySender[sender], request)
}

func (b *backlog) pop() *engine.Request {
	sender := b.turns[0]
	b.turns = b.turns[1:]
	waiting := b.bySender[sender]
	if len(waiting) == 1 {
		delete(b.bySender, sender)
	} else {
		b.bySender[sender] = waiting[1:]
		b.turns = append(b.turns, sender)
	}
	return waiting[0]
}
