package main

import "runtime"

// collectLessOften has Go's collector treat a small heap as one of some tens of
// megabytes, until the returned function is called. Left alone it would run
// after each few megabytes, several times in one push. The block is never
// touched, so it takes no memory itself, and a large heap grows as it did.
func collectLessOften() (undo func()) {
	block := make([]byte, 48<<20)
	return func() { runtime.KeepAlive(block) }
}
