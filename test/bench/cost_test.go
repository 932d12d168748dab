package bench

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

// cost is the time, CPU, memory and API writes that some work used.
type cost struct {
	// wall ends when the workloads are complete. The other fields also cover the events that are written later.
	wall time.Duration
	// cpu and serverCPU are the CPU seconds of the contender and of the API server.
	cpu, serverCPU float64
	// peakMiB is the contender's peak resident memory since it started, not only during this work.
	peakMiB float64
	// writes counts requests by verb and resource. Leases are left out, because their number depends only on
	// time.
	writes    map[string]int
	conflicts int
}

func (c cost) totalWrites() (total int) {
	for _, count := range c.writes {
		total += count
	}
	return total
}

// plus returns c + other if sign is 1, and c - other if sign is -1. Either way, peakMiB is the larger of the
// two.
func (c cost) plus(sign int, other cost) cost {
	sum := cost{
		wall:      c.wall + time.Duration(sign)*other.wall,
		cpu:       c.cpu + float64(sign)*other.cpu,
		serverCPU: c.serverCPU + float64(sign)*other.serverCPU,
		peakMiB:   max(c.peakMiB, other.peakMiB),
		conflicts: c.conflicts + sign*other.conflicts,
		writes:    map[string]int{},
	}
	for kind, count := range c.writes {
		sum.writes[kind] = count
	}
	for kind, count := range other.writes {
		sum.writes[kind] += sign * count
		if sum.writes[kind] == 0 {
			delete(sum.writes, kind)
		}
	}
	return sum
}

var (
	writeCounter = regexp.MustCompile(`\napiserver_request_total\{code="(\d+)".*,resource="(\w+)"` +
		`.*,subresource="(\w*)",verb="(POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)`)
	cpuCounter = regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`)
	peakMemory = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
)

func parseNumber(b *testing.B, digits string) float64 {
	value, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// readCounters returns the totals so far, from the API server's metrics and the contender's processes.
func (c *benchCluster) readCounters() cost {
	page, err := c.Client.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept-Encoding", "identity").DoRaw(c.b.Context())
	c.must(err)
	total := cost{serverCPU: parseNumber(c.b, cpuCounter.FindStringSubmatch(string(page))[1]), writes: map[string]int{}}
	for _, match := range writeCounter.FindAllStringSubmatch(string(page), -1) {
		code := match[1]
		resource := match[2]
		subresource := match[3]
		verb := match[4]
		count := int(parseNumber(c.b, match[5]))
		if resource == "leases" {
			continue
		}
		if verb == "PUT" {
			verb = "PATCH" // Stock updates where Muster patches, so the two verbs are counted together.
		}
		kind := strings.TrimSuffix(verb+" "+resource+"/"+subresource, "/")
		total.writes[kind] += count
		if code == "409" {
			total.conflicts += count
		}
	}
	for _, process := range c.processes {
		cpu, peak := c.processUsage(process)
		total.cpu += cpu
		total.peakMiB += peak
	}
	return total
}

func readProcessFile(b *testing.B, pid int, name string) string {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil {
		b.Fatal(err)
	}
	return string(content)
}

func readPeakMiB(b *testing.B, pid int) float64 {
	return parseNumber(b, peakMemory.FindStringSubmatch(readProcessFile(b, pid, "status"))[1]) / 1024
}

// processUsage reads a process's CPU seconds and peak resident memory from /proc.
func (c *benchCluster) processUsage(process *harness.RunningProgram) (cpu, peakMiB float64) {
	// These are the indexes of utime and stime in /proc/PID/stat.
	const userTime, systemTime = 13, 14
	const ticksPerSecond = 100
	stat := strings.Fields(readProcessFile(c.b, process.Process.Pid, "stat"))
	ticks := parseNumber(c.b, stat[userTime]) + parseNumber(c.b, stat[systemTime])
	return ticks / ticksPerSecond, readPeakMiB(c.b, process.Process.Pid)
}

// countersWhenQuiet waits until a QuietPeriod passes with no write, and returns the counters from its start.
func (c *benchCluster) countersWhenQuiet() cost {
	for last := c.readCounters(); ; {
		time.Sleep(harness.QuietPeriod)
		now := c.readCounters()
		if now.totalWrites() == last.totalWrites() {
			return last
		}
		last = now
	}
}

// measure makes a change, waits until every workload is complete, and returns the cost.
func (c *benchCluster) measure(change func()) cost {
	before := c.countersWhenQuiet()
	start := time.Now()
	change()
	c.awaitWorkloads()
	wall := time.Since(start)
	spent := c.countersWhenQuiet().plus(-1, before)
	spent.wall = wall
	return spent
}
