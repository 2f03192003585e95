package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

type process struct{ id, parent, group int }

// findProcess also takes the id of a thread.
func findProcess(id int) (p process, found bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
	var state string
	_, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent, &p.group)
	p.id = id
	return p, err == nil
}

// processes yields all that there are.
func processes(yield func(process) bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			if p, found := findProcess(id); found && !yield(p) {
				return
			}
		}
	}
}

// isInside reports whether it descends from this process, which adopts the orphans of commands.
func (p process) isInside() bool {
	for found := true; found; p, found = findProcess(p.parent) {
		if p.parent == os.Getpid() {
			return true
		}
	}
	return false
}

// aimedInside lets a call go on if the process that it names, or the group, is the task's.
// The caller is in a session that holds no other but the first process, whose group it cannot join.
func aimedInside(id int, mayBeGroup bool) error {
	if p, found := findProcess(id); id == 0 || found && p.isInside() {
		return errGoOn
	} else if found {
		return unix.EPERM
	}
	if mayBeGroup && id < -1 {
		for p := range processes {
			if p.group == -id && p.isInside() {
				return errGoOn
			}
		}
	}
	return unix.ESRCH
}
