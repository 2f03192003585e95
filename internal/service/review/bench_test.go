package review

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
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

// fill adds copies of a held action until the queue has n, with perTask of them in each task.
func (w *world) fill(like *ledger.Record, n, perTask int) {
	taskOf := func(i int) string { return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, i/perTask))) }
	for i := 0; i < n && perTask > 0; i += perTask {
		w.must(w.b.Store().SaveTask(w.Context(), &ledger.Task{
			Task: facts.Task{ID: taskOf(i)}, Checkout: text.Raw(fmt.Sprint("/src/project", i/perTask%10)), Command: "claude", StartedAt: time.Now(), EndedAt: time.Now(),
		}))
	}
	w.must(w.b.WholeLedger().Update(w.Context(), func(tx *ledger.Tx) error {
		for i := 1; i < n; i++ {
			r := &ledger.Record{Action: like.Action, State: ledger.Held, Door: like.Door, Decision: like.Decision, ProposedAt: tx.Now}
			if r.Content = fmt.Sprintf("%040x", i); perTask > 0 {
				r.Task = taskOf(i)
			}
			if err := tx.Save(w.Context(), r, ledger.Entry{}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// BenchmarkQueue compares the queue page with 10 held actions and with 10,000: with no tasks, and in tasks of five.
// One filter picks a tenth of the tasks, and one picks nothing, so that it must look at every action.
func BenchmarkQueue(b *testing.B) {
	withHeld := func(n, perTask int) *client {
		w := newWorld(b, true)
		w.fill(w.hold("topic", testrepos.Risky()), n, perTask)
		c := w.signIn()
		c.get("").want(http.StatusOK, "Held "+number(n))
		return c
	}
	run := func(name, page string, small, large *client) {
		small.get(page)
		large.get(page) // the first look asks the remote what is stale
		b.Run(name, func(b *testing.B) {
			compare(b, func() reply { return small.get(page) }, func() reply { return large.get(page) })
		})
	}
	run("no-tasks", "", withHeld(10, 0), withHeld(10_000, 0))
	small, large := withHeld(10, 5), withHeld(10_000, 5)
	run("tasks", "", small, large)
	run("tasks-to-one-full-page", "", withHeld(5*groupsPerPage, 5), large)
	run("filter", "?repo=project1", small, large)
	run("filter-picks-nothing", "?rule=new-tag", small, large)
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
