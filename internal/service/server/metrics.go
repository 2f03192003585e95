package server

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// metrics count what this node decides. They name no repository, branch or
// agent, since anybody who reaches the service can read them.
type metrics struct {
	actions, decisions  *prometheus.CounterVec
	dispatch, toLanding prometheus.Histogram
}

// mountOperations adds /metrics and /readyz.
func (s *Server) mountOperations() {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	m := metrics{
		actions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "escrow_actions_total", Help: "Actions that entered a state on this node.",
		}, []string{"kind", "state"}),
		decisions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "escrow_decisions_total", Help: "Decisions on this node, once for each rule that fired. An allowed action has no rule.",
		}, []string{"verdict", "rule"}),
		dispatch: with.NewHistogram(prometheus.HistogramOpts{
			Name: "escrow_admission_to_dispatch_seconds", Help: "From an action's admission until it is sent.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 12),
		}),
		toLanding: with.NewHistogram(prometheus.HistogramOpts{
			Name: "escrow_proposal_to_landing_seconds", Help: "From an action's proposal until it has landed, with any wait for a person.",
			Buckets: prometheus.ExponentialBuckets(0.025, 4, 12),
		}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "escrow_settings_broken", Help: "1 while this node's settings or policy files are broken, and it goes by the last good ones.",
	}, func() float64 {
		if s.rules.Fault(context.Background()) != nil {
			return 1
		}
		return 0
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "escrow_bundle_revision", Help: "The revision of the bundle in force on this node; 0 for none.",
	}, func() float64 { return float64(s.b.Policy().Bundle().Revision) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "escrow_bundle_failing", Help: "1 while this node cannot use the published bundle, and goes by the last good one.",
	}, func() float64 {
		if s.rules.BundleFault() != nil {
			return 1
		}
		return 0
	})
	registry.MustRegister(queueCollector{s.b.Store()}, &auditCollector{ledger: s.b.Ledger()})
	s.b.Watch(m.observe)
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4}))
	s.mux.HandleFunc("GET /readyz", s.ready)
}

func (m metrics) observe(r ledger.Record) {
	m.actions.WithLabelValues(string(r.Kind), string(r.State)).Inc()
	switch {
	case r.State == ledger.Held, r.State == ledger.Denied:
		for _, rule := range ledger.RulesOf(r.Findings) {
			m.decisions.WithLabelValues(string(r.Verdict), rule).Inc()
		}
	case r.State == ledger.Admitted && r.Verdict == facts.Allow:
		m.decisions.WithLabelValues(string(r.Verdict), "").Inc()
	case r.State == ledger.Released:
		m.toLanding.Observe(r.EndedAt.Sub(r.ProposedAt).Seconds())
		if !r.DispatchedAt.IsZero() {
			m.dispatch.Observe(r.DispatchedAt.Sub(r.AdmittedAt).Seconds())
		}
	}
}

// A queueCollector reads the queue from the ledger, so every node reports the same one.
type queueCollector struct{ ledger *ledger.Store }

func (queueCollector) Describe(chan<- *prometheus.Desc) {}

func (q queueCollector) Collect(out chan<- prometheus.Metric) {
	depth := prometheus.NewDesc("escrow_queue_depth", "Actions that have not ended.", []string{"state"}, nil)
	age := prometheus.NewDesc("escrow_queue_oldest_seconds", "The age of the oldest of them.", []string{"state"}, nil)
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Second)
	defer stop()
	for _, state := range ledger.Open {
		filter := ledger.Filter{States: []ledger.State{state}, Limit: 1}
		n, err := q.ledger.Count(ctx, filter)
		oldest, alsoErr := q.ledger.Records(ctx, filter)
		if err != nil || alsoErr != nil {
			return // no figure is better than an empty queue
		}
		waited := 0.0
		if len(oldest) > 0 {
			waited = time.Since(oldest[0].ProposedAt).Seconds()
		}
		out <- prometheus.MustNewConstMetric(depth, prometheus.GaugeValue, float64(n), string(state))
		out <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, waited, string(state))
	}
}

// ready answers 200 while the ledger can be read and its log is in order. Broken
// settings are named and leave it at 200, since the node still judges every push.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, stop := context.WithTimeout(r.Context(), 5*time.Second)
	defer stop()
	if err := s.b.Ledger().Ping(ctx); err != nil {
		s.log.Warn("not ready", "error", err)
		http.Error(w, "the ledger cannot be used; the service's log says why", http.StatusServiceUnavailable)
		return
	}
	if s.rules.Fault(ctx) != nil { // the fault itself may quote a setting
		_, _ = io.WriteString(w, "degraded: the settings or the policy are broken, so the last good ones stay in force; the service's log says why\n")
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
