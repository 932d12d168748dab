package snapshot

import (
	"time"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Builder collects the objects of a live cluster into a Snapshot.
type Builder struct{ snapshot *Snapshot }

// NewBuilder starts a snapshot of a cluster as it is at the given time.
func NewBuilder(taken time.Time) *Builder {
	s := newSnapshot()
	s.Taken = taken
	return &Builder{s}
}

// Add takes ownership of an object. It replaces an earlier object with the same kind, namespace and name.
func (b *Builder) Add(object cluster.APIObject) error { return b.snapshot.add(object) }

// Len returns the number of objects added so far.
func (b *Builder) Len() int { return b.snapshot.count }

// SetListed records that every object of a kind was read.
func (b *Builder) SetListed(kind cluster.Kind) { b.snapshot.Has[kind] = true }

// SetUnread records that the list of a kind failed, though some of its objects may have been added.
func (b *Builder) SetUnread(kind cluster.Kind, item unread.Item) { b.snapshot.Unread[kind] = &item }

// Finish returns the snapshot, or an error if it has no nodes. The Builder must not be used afterwards.
func (b *Builder) Finish() (*Snapshot, error) { return b.snapshot.finish() }
