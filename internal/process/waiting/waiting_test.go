package waiting

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALongWaitIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []string
		ctx := Telling(t.Context(), func(line string) { told = append(told, line) })
		for _, wait := range []time.Duration{time.Second, time.Minute} {
			done := For(ctx, wait.String())
			time.Sleep(wait)
			done()
		}
		if !slices.Equal(told, []string{"waiting for 1m0s"}) {
			t.Errorf("told %q", told)
		}
	})
}
