package main

import (
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// Run each of these benchmarks with -benchtime 1x.

const benchAgents = 50

var benchPushes = flag.Int("pushes", 10, "how often each agent pushes in BenchmarkThreeNodes")

// BenchmarkThreeNodes compares the pushes a second of 50 agents through three nodes with
// those to a plain git daemon. The steady part also reports what one push costs.
func BenchmarkThreeNodes(b *testing.B) {
	useRealProgram(b)
	count := benchAgents * *benchPushes
	compare := func(b *testing.B, t *team, gated time.Duration) {
		origin, _ := testrepos.NewProject(b, b.TempDir())
		origin.Git("fetch", "--quiet", t.origin.Dir, "+main:main")
		address := testrepos.FreeAddress(b)
		daemon := exec.Command("git", "daemon", "--export-all", "--enable=receive-pack", "--max-connections=0", "--listen=127.0.0.1",
			"--port="+address[strings.LastIndex(address, ":")+1:], "--base-path="+filepath.Dir(origin.Dir))
		testrepos.StartService(b, daemon, testrepos.Listening(address))
		before := testrepos.CPU(b)
		plain := t.pushAll(origin, func(int, int) string { return "git://" + address + "/origin.git" })
		own, started := testrepos.CPUOf(b, daemon.Process.Pid)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(milliseconds(testrepos.CPU(b)-before+own+started)/float64(count), "plain-cpu-ms")
		b.ReportMetric(float64(count)/gated.Seconds(), "escrow-pushes/s")
		b.ReportMetric(float64(count)/plain.Seconds(), "plain-pushes/s")
		b.ReportMetric(plain.Seconds()/gated.Seconds(), "escrow/plain")
	}
	b.Run("steady", func(b *testing.B) {
		t := newTeam(b, benchAgents, *benchPushes)
		report := measureService(b, t.database, t.ledger, t.nodes[0].process, t.nodes[1].process, t.nodes[2].process)
		gated := t.pushAll(t.origin, func(agent, turn int) string {
			return t.nodes[(agent+turn)%3].remote(fmt.Sprint("bot", agent), t.tokens[agent])
		})
		report(count)
		compare(b, t, gated)
	})
	b.Run("mishaps", func(b *testing.B) {
		t := newTeam(b, benchAgents, *benchPushes)
		compare(b, t, t.pushThroughMishaps(*benchPushes))
	})
}

// pushAll has all agents push their commits one at a time, and returns how long that took.
func (t *team) pushAll(origin *testrepos.Repo, remote func(agent, turn int) string) time.Duration {
	start := time.Now()
	var all sync.WaitGroup
	for i, clone := range t.clones {
		all.Go(func() {
			for n := *benchPushes - 1; n >= 0; n-- {
				if said, ok := clone.Try("push", remote(i, n), fmt.Sprintf("work~%d:refs/heads/agent%d", n, i)); !ok {
					t.Error(said)
				}
			}
		})
	}
	all.Wait()
	took := time.Since(start)
	for i, clone := range t.clones {
		if origin.Tip(fmt.Sprint("refs/heads/agent", i)) != clone.Tip("refs/heads/work") {
			t.Errorf("the work of agent %d has not landed", i)
		}
	}
	return took
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// measureService starts to count what nodes and their database use. Report divides that among some actions.
func measureService(b *testing.B, database *testrepos.Postgres, ledger string, nodes ...*exec.Cmd) (report func(actions int)) {
	db, err := sql.Open("pgx", ledger)
	testrepos.Must(b, err)
	b.Cleanup(func() { db.Close() })
	stored := func(used map[string]float64) {
		var rows, size float64
		testrepos.Must(b, db.QueryRowContext(b.Context(), `SELECT sum(pg_total_relation_size(relid)),
			sum((xpath('//n/text()', query_to_xml('SELECT count(*) AS n FROM ' || relname, false, true, '')))[1]::text::int)
			FROM pg_stat_user_tables`).Scan(&size, &rows))
		used["rows"], used["stored-bytes"] = rows, size
	}
	busy := func(used map[string]float64) {
		own, started := testrepos.CPUOf(b, database.PID(b))
		used["postgres-cpu-ms"], used["client-cpu-ms"] = milliseconds(own+started), milliseconds(testrepos.CPU(b))
		for _, n := range nodes {
			own, started := testrepos.CPUOf(b, n.Process.Pid)
			used["node-cpu-ms"] += milliseconds(own)
			used["git-cpu-ms"] += milliseconds(started)
		}
	}
	before, after := map[string]float64{}, map[string]float64{}
	stored(before)
	busy(before)
	return func(actions int) {
		busy(after)
		stored(after)
		for unit := range after {
			b.ReportMetric((after[unit]-before[unit])/float64(actions), unit)
		}
		b.ReportMetric(float64(testrepos.PeakMemory(b, nodes[0].Process.Pid))/1e6, "node-peak-MB")
	}
}

// BenchmarkRequestCost reports what one HTTPS request costs a node and PostgreSQL, with eight agents at once.
func BenchmarkRequestCost(b *testing.B) {
	const agents = 8
	useRealProgram(b)
	database := testrepos.StartPostgres(b)
	ledger := database.NewDatabase(b)
	w := startNetworkWorld(b, fmt.Sprintf("[ledger]\nurl = %q\n[limits]\nheld_actions = 1000\n", ledger))
	w.env = append(w.env, "ANTHROPIC_API_KEY=sk-ant-"+testrepos.MadeUpToken()[4:])
	w.reply("/", strings.Repeat("A line of the reply.\n", 500))
	w.exits(exitDone, "git-escrow", "repo", "add", "lantern", w.origin.Dir)
	address := testrepos.FreeAddress(b)
	serve := w.command("git-escrow", "serve", "--listen", address)
	testrepos.StartService(b, serve, testrepos.Listening(address))
	var clients []*http.Client
	for i := range agents {
		name := fmt.Sprint("bot", i)
		token := w.exits(exitDone, "git-escrow", "token", "add", name, "--repo", "lantern", "--outbox", "--profile", "claude")
		clients = append(clients, joinedClient(b, &url.URL{Scheme: "http", Host: address, User: url.UserPassword(name, strings.TrimSpace(token))}))
	}
	conversation := `{"model": "m", "messages": [{"role": "user", "content": "` + strings.Repeat(`func add(a, b int) int { return a + b }\n`, 2500) + `"}]}`
	for _, c := range []struct {
		name, method, url, body string
		each, status            int
	}{
		{"read", http.MethodGet, "https://registry.npmjs.org/pad", "", 250, http.StatusOK},
		{"model-100kB", http.MethodPost, "https://api.anthropic.com/v1/messages", conversation, 50, http.StatusOK},
		{"held-write", http.MethodPost, "https://api.test/notes", `{"note": NUMBER}`, 50, http.StatusForbidden},
	} {
		b.Run(c.name, func(b *testing.B) {
			send := func(client *http.Client, n int) {
				request, _ := http.NewRequestWithContext(b.Context(), c.method, c.url, strings.NewReader(strings.Replace(c.body, "NUMBER", fmt.Sprint(n), 1)))
				request.Header.Set("Content-Type", "application/json")
				reply, err := client.Do(request)
				if err != nil {
					b.Error(err)
					return
				}
				defer reply.Body.Close()
				if said, _ := io.ReadAll(reply.Body); reply.StatusCode != c.status || c.status != http.StatusOK && !strings.Contains(string(said), "held as") {
					b.Errorf("%s: %.300s", reply.Status, said)
				}
			}
			send(clients[0], -1) // compiles the rules
			report, start := measureService(b, database, ledger, serve), time.Now()
			var all sync.WaitGroup
			for _, client := range clients {
				all.Go(func() {
					for n := 0; n < c.each && !b.Failed(); n++ {
						send(client, n)
					}
				})
			}
			all.Wait()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(agents*c.each)/time.Since(start).Seconds(), "requests/s")
			report(agents * c.each)
		})
	}
}

// joinedClient sends everything through a service's outbox.
func joinedClient(b *testing.B, service *url.URL) *http.Client {
	reply, err := http.Post(service.String()+"/join", "", nil)
	testrepos.Must(b, err)
	defer reply.Body.Close()
	script, _ := io.ReadAll(reply.Body)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(strings.ReplaceAll(string(script), "'", "\n"))) {
		b.Fatalf("no certificate in %s", script)
	}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(service), TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

// BenchmarkManyCommits reports the most memory that a node has used after one push of 10,000 commits.
func BenchmarkManyCommits(b *testing.B) {
	useRealProgram(b)
	for _, files := range []int{1, 3} {
		b.Run(fmt.Sprint("files-each=", files), func(b *testing.B) {
			origin, work := testrepos.NewProject(b, b.TempDir())
			var script strings.Builder
			script.WriteString("reset refs/heads/topic\nfrom refs/heads/main\n")
			for i := range 10_000 {
				message := fmt.Sprintln("Take step", i)
				fmt.Fprintf(&script, "commit refs/heads/topic\ncommitter Dev <dev@example.com> %d +0000\ndata %d\n%s", time.Now().Unix(), len(message), message)
				for n := i * files; n < (i+1)*files; n++ {
					content := fmt.Sprintf("exports.step = %d;\n", n)
					fmt.Fprintf(&script, "M 644 inline src/%d/%d.js\ndata %d\n%s\n", n/50%40, n%50, len(content), content)
				}
			}
			work.Feed(script.String(), "fast-import", "--quiet")
			n := newNode(b)
			n.run("repo", "add", "lantern", origin.Dir)
			token := n.run("token", "add", "bot", "--repo", "lantern")
			n.start()
			work.Git("push", "--quiet", n.remote("bot", token), "topic")
			if origin.Tip("refs/heads/topic") != work.Tip("refs/heads/topic") {
				b.Fatal("the push has not landed")
			}
			own, _ := testrepos.CPUOf(b, n.process.Process.Pid)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(own.Seconds(), "node-cpu-s")
			b.ReportMetric(float64(testrepos.PeakMemory(b, n.process.Process.Pid))/1e6, "node-peak-MB")
		})
	}
}
