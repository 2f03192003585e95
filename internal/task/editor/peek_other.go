//go:build !linux

package editor

import (
	"os"
	"time"
)

// peek finds nothing: with no sandbox there is none to lead out of.
func peek(*os.File, time.Duration) []byte { return nil }
