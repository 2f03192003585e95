//go:build !linux

package watch

import "errors"

// A Watcher cannot be had on this system.
type Watcher struct{}

// New fails.
func New(func(string) bool, func(string)) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Add does nothing.
func (*Watcher) Add(_, _ string) error { return nil }

// Drain does nothing.
func (*Watcher) Drain() {}

// Close does nothing.
func (*Watcher) Close() {}
