package change

import "example.com/git-escrow/internal/facts/guarded"

// Fold returns a path as facts.Change.Folded has it.
func Fold(path string) string { return guarded.Fold(path) }
