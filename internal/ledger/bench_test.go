package ledger

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/text"
)

// BenchmarkVerify reports the time for each entry, and the most heap in use.
func BenchmarkVerify(b *testing.B) {
	for _, entries := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			l, ctx := connect(b, Options{Dir: b.TempDir(), Key: attest.NewKey()}), b.Context()
			for done := 0; done < entries; done += 1000 {
				check(b, l.Update(ctx, func(tx *Tx) (err error) {
					for i := done; i < done+1000 && err == nil; i++ {
						err = tx.Save(ctx, heldPush(text.Raw(fmt.Sprint("branch", i))), Entry{})
					}
					return err
				}))
			}
			runtime.GC()
			stop, peak := make(chan bool), make(chan uint64)
			go watchHeap(stop, peak)
			for b.Loop() {
				_, err := l.Verify(ctx)
				check(b, err)
			}
			close(stop)
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*entries), "µs/entry")
			b.ReportMetric(float64(<-peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

func watchHeap(stop <-chan bool, peak chan<- uint64) {
	var most uint64
	for {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		most = max(most, stats.HeapInuse)
		select {
		case <-stop:
			peak <- most
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}
