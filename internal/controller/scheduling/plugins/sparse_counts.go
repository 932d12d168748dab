package plugins

// sparseCounts is an array of counts that takes little memory while most are zero. A workload usually has pods on few of
// the nodes, and the scheduler keeps counts by node for thousands of workloads.
type sparseCounts struct {
	length int
	// dense is nil until more than one in denseShare of the counts has been set. Until then, sparse has those, and isSet
	// has a bit for each, which saves a lookup for the others.
	dense  []int32
	sparse map[int32]int32
	isSet  []uint64
}

const denseShare = 16

func newSparseCounts(length int) sparseCounts {
	if length <= denseShare {
		return sparseCounts{length: length, dense: make([]int32, length)}
	}
	return sparseCounts{length: length, sparse: map[int32]int32{}, isSet: make([]uint64, length/64+1)}
}

func (c *sparseCounts) at(index int32) int32 {
	if c.dense != nil {
		return c.dense[index]
	}
	if c.isSet[index>>6]>>(index&63)&1 == 0 {
		return 0
	}
	return c.sparse[index]
}

func (c *sparseCounts) add(index, change int32) {
	if c.dense != nil {
		c.dense[index] += change
		return
	}
	c.isSet[index>>6] |= 1 << (index & 63)
	c.sparse[index] += change
	if len(c.sparse) > c.length/denseShare {
		dense := make([]int32, c.length)
		for index, count := range c.sparse {
			dense[index] = count
		}
		*c = sparseCounts{length: c.length, dense: dense}
	}
}
