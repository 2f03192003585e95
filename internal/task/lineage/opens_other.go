//go:build !linux

package lineage

import "os"

// opens stands in where the kernel does not tell of opens. Any watched file may
// then have been read, so a task has their labels from its start.
type opens struct{}

func watchOpens() (*opens, error)               { return &opens{}, nil }
func (*opens) add(*os.File, use) (int, error)   { return 0, nil }
func (*opens) addPath(string, use) (int, error) { return 0, nil }
func (*opens) drain() ([]int, bool, error)      { return nil, true, nil }
func (*opens) follow(ready func())              { ready() }
func (*opens) close()                           {}
