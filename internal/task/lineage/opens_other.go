//go:build !linux

package lineage

import (
	"errors"
	"os"
)

// opens stands in where there is no sandbox, and so nothing to watch with.
type opens struct{}

func watchOpens() (*opens, error)               { return nil, errors.ErrUnsupported }
func (*opens) add(*os.File, use) (int, error)   { return 0, errors.ErrUnsupported }
func (*opens) addPath(string, use) (int, error) { return 0, errors.ErrUnsupported }
func (*opens) drain() ([]int, bool, error)      { return nil, true, errors.ErrUnsupported }
func (*opens) follow(func())                    {}
func (*opens) close()                           {}
