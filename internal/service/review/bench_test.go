package review

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// compare times a small and a large case in turns, and reports their medians and the ratio.
func compare(b *testing.B, small, large func() reply) {
	var times [2][]time.Duration
	for b.Loop() {
		for i, load := range []func() reply{small, large} {
			started := time.Now()
			if page := load(); page.status != http.StatusOK {
				b.Fatalf("status %d", page.status)
			}
			times[i] = append(times[i], time.Since(started))
		}
	}
	var medians [2]float64
	for i := range times {
		slices.Sort(times[i])
		medians[i] = times[i][len(times[i])/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0], "small-ms")
	b.ReportMetric(medians[1], "large-ms")
	b.ReportMetric(medians[1]/medians[0], "ratio")
}

// fill adds copies of a held action until the queue has n.
func (w *world) fill(like *ledger.Record, n int) {
	w.must(w.b.WholeLedger().Update(w.Context(), func(tx *ledger.Tx) error {
		for i := 1; i < n; i++ {
			r := &ledger.Record{Action: like.Action, State: ledger.Held, Door: like.Door, Decision: like.Decision, ProposedAt: tx.Now}
			r.Content = fmt.Sprintf("%040x", i)
			if err := tx.Save(w.Context(), r, ledger.Entry{}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// BenchmarkQueue compares the queue page with 10 held actions and with 10,000.
func BenchmarkQueue(b *testing.B) {
	withHeld := func(n int) func() reply {
		w := newWorld(b, true)
		w.fill(w.hold("topic", testrepos.Risky()), n)
		c := w.signIn()
		c.get("").want(http.StatusOK, "Held "+number(n))
		return func() reply { return c.get("") }
	}
	compare(b, withHeld(10), withHeld(10_000))
}

// BenchmarkDiff compares the first page of a 10-file diff and of a 5,000-file
// one. Cold is a node that has not yet read the action; warm is one that has.
func BenchmarkDiff(b *testing.B) {
	w := newWorld(b, true)
	small, large := w.hold("small", manyFiles(10)), w.hold("large", manyFiles(5000))
	c := w.signIn()
	c.get(large.ID).want(http.StatusOK, "5,000 files")
	for _, name := range []string{"cold", "warm"} {
		b.Run(name, func(b *testing.B) {
			first := func(r *ledger.Record) func() reply {
				return func() reply {
					if name == "cold" {
						w.server.outlines = outlineCache{}
					}
					return c.get(r.ID)
				}
			}
			compare(b, first(small), first(large))
		})
	}
}
