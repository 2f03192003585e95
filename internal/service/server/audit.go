package server

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/ledger/search"
)

// An auditCollector counts from the log, so it also has what lone hooks and other nodes have seen.
type auditCollector struct {
	ledger *ledger.View

	mu   sync.Mutex
	next int64 // the first entry that is not counted
	sum  search.Audit
}

func (*auditCollector) Describe(chan<- *prometheus.Desc) {}

func (a *auditCollector) Collect(out chan<- prometheus.Metric) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Second)
	defer stop()
	err := a.ledger.Entries(ctx, ledger.Span{From: a.next}, func(e *ledger.Entry) error {
		a.sum.Add(e)
		a.next = e.Index + 1
		return nil
	})
	if err != nil {
		return // the next request goes on from here, and a part would look like a burst
	}
	updates := prometheus.NewDesc("escrow_audit_updates_total", "Updates that were let through and would have been stopped.", []string{"verdict"}, nil)
	rules := prometheus.NewDesc("escrow_audit_rules_total", "The same, once for each rule that fired.", []string{"verdict", "rule"}, nil)
	byRule := map[facts.Verdict]map[string]int{facts.Hold: {}, facts.Deny: {}}
	for _, row := range a.sum.Rows() {
		byRule[facts.Hold][row.Rule] += row.Held
		byRule[facts.Deny][row.Rule] += row.Denied
	}
	for verdict, counts := range byRule {
		out <- prometheus.MustNewConstMetric(updates, prometheus.CounterValue, float64(a.sum.Verdicts[verdict]), string(verdict))
		for rule, n := range counts {
			out <- prometheus.MustNewConstMetric(rules, prometheus.CounterValue, float64(n), string(verdict), rule)
		}
	}
}
