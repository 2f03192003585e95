package boundary

import (
	"database/sql"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// BenchmarkAdmission alternates admissions with bare durable commits of one read
// and a 1 kB insert. It times an admission from before it asks for the write
// lock until the door is called.
func BenchmarkAdmission(b *testing.B) {
	w, ctx := newWorld(b, "[limits]\nadmissions_per_hour = 1000000\n", ledger.Options{}), b.Context()
	bare, err := sql.Open("sqlite", "file:"+filepath.Join(b.TempDir(), "bare.db")+"?_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	check(b, err)
	defer bare.Close()
	_, err = bare.Exec("CREATE TABLE t (id INTEGER PRIMARY KEY, content BLOB)")
	check(b, err)

	var admissions, commits []time.Duration
	var start time.Time
	w.step = func(name string) error {
		if name == "send" {
			admissions = append(admissions, time.Since(start))
		}
		return nil
	}
	for n := 0; b.Loop(); n++ {
		unit, _, err := w.stage(ctx, n, topic)
		check(b, err)
		items := []*item{w.b.newItem(w, "", unit[0])}
		check(b, w.b.judge(ctx, items[0]))
		start = time.Now()
		check(b, w.b.decide(ctx, items))

		start = time.Now()
		tx, err := bare.Begin()
		check(b, err)
		check(b, tx.QueryRow("SELECT COUNT(*) FROM t WHERE id = $1", n).Scan(new(int)))
		_, err = tx.Exec("INSERT INTO t VALUES ($1, $2)", n, make([]byte, 1000))
		check(b, err)
		check(b, tx.Commit())
		commits = append(commits, time.Since(start))
	}
	p95 := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)*95/100].Seconds() * 1000
	}
	b.ReportMetric(p95(admissions), "admission-p95-ms")
	b.ReportMetric(p95(commits), "commit-p95-ms")
	b.ReportMetric(p95(admissions)/p95(commits), "ratio")
}
