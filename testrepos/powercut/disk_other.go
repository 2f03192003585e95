//go:build !linux

package powercut

import (
	"math/rand/v2"
	"os/exec"
	"testing"
)

// A Disk exists only on Linux.
type Disk struct {
	Journaled bool
	Ignores   func(path string) bool
}

// New skips the test.
func New(t testing.TB, _ string) *Disk {
	t.Skip("a power cut needs Linux")
	return nil
}

func (*Disk) SyncTree(string)                    {}
func (*Disk) SyncWritesOf(string, func())        {}
func (*Disk) Cut(*rand.Rand)                     {}
func (*Disk) Run(func() bool, ...*exec.Cmd) bool { return false }
