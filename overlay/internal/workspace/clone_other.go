//go:build !linux

package workspace

import "errors"

func clone(int, int) error { return errors.ErrUnsupported }
