package testrepos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// CPU returns the processor time so far of this process, and of the children that it has waited for.
func CPU(t testing.TB) (used time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			t.Fatal(err)
		}
		used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return used
}

// CPUOf returns the processor time so far of a process, and of all that it has started. It needs Linux.
func CPUOf(t testing.TB, pid int) (own, started time.Duration) {
	const tick = 10 * time.Millisecond
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("there is no /proc to measure a process by")
	}
	type process struct{ parent, own, ended int }
	all := map[int]process{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // it has just ended
		}
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		number := func(text string) int { n, _ := strconv.Atoi(text); return n }
		all[number(filepath.Base(filepath.Dir(file)))] = process{number(fields[1]), number(fields[11]) + number(fields[12]), number(fields[13]) + number(fields[14])}
	}
	ticks := all[pid].ended
	for _, p := range all {
		for above := p.parent; above != 0; above = all[above].parent {
			if above == pid {
				ticks += p.own + p.ended
			}
		}
	}
	return time.Duration(all[pid].own) * tick, time.Duration(ticks) * tick
}

// PeakMemory returns the most bytes that a running process has had resident. It needs Linux.
func PeakMemory(t testing.TB, pid int) (peak int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Skipf("cannot measure the process: %v", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	Must(t, err)
	return peak << 10
}
