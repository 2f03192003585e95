package outbox

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// BenchmarkDownload has curl fetch 200 MiB through the outbox and through a
// plain tunnel in turn, and reports the median of their ratios.
func BenchmarkDownload(b *testing.B) {
	testrepos.Need(b, "curl")
	for _, kind := range []string{"http-binary", "https-binary", "https-text"} {
		b.Run(kind, func(b *testing.B) {
			w, piece := newWorld(b), make([]byte, 1<<20)
			scheme, content, _ := strings.Cut(kind, "-")
			if content == "text" {
				copy(piece, strings.Repeat("12:00:01 INFO served https://files.test/a/b in 12 ms\n", len(piece)/50))
			}
			server := w.serve(scheme+"://files.test", serveBytes(200<<20, piece))
			w.allowing("", server)
			read, tunnelled := w.start(Session{}), w.start(Session{Models: []string{server.host}})
			roots, output := filepath.Join(b.TempDir(), "roots.pem"), filepath.Join(b.TempDir(), "download")
			w.write(roots, string(read.authority.PEM())+string(w.servers.PEM()))
			for name, to := range map[string]string{"discarded": os.DevNull, "saved": output} {
				download := func(r *run, flags ...string) float64 {
					os.Remove(output)
					start := time.Now()
					w.must(exec.Command("curl", append(flags, "-qsf", "--noproxy", "", "-x", r.address, "--cacert", roots, "-o", to, server.url)...).Run())
					return time.Since(start).Seconds()
				}
				b.Run(name, func(b *testing.B) {
					var ratios, times []float64
					for b.Loop() {
						plain := download(tunnelled, "--proxytunnel")
						ratios, times = append(ratios, download(read)/plain), append(times, plain)
					}
					b.ReportMetric(median(ratios), "x-tunnel")
					b.ReportMetric(1000*median(times), "tunnel-ms")
				})
			}
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkSmallRead is the cost of judging and logging one read.
func BenchmarkSmallRead(b *testing.B) {
	w := newWorld(b)
	server := w.serve("https://files.test", nil)
	w.allowing("", server)
	r := w.start(Session{})
	for b.Loop() {
		r.expect(http.StatusOK, "pong", "GET", server.url+"/a", "")
	}
}

// BenchmarkFirstByte sends a conversation through the outbox and through a plain
// tunnel in turn, on open connections, and times the first line of each reply.
func BenchmarkFirstByte(b *testing.B) {
	for _, kib := range []int{10, 200, 1000} {
		b.Run(fmt.Sprint(kib, "KiB"), func(b *testing.B) {
			w := newWorld(b)
			p := w.provider(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "data: first\n") })
			w.allowing("")
			read, tunnelled := w.start(Session{Agent: p.access}), w.start(Session{Models: []string{p.host}})
			tunnelled.client.Transport.(*http.Transport).TLSClientConfig.RootCAs.AppendCertsFromPEM(w.servers.PEM())
			turn := `{"role":"user","content":[{"type":"text","text":"` + strings.Repeat(`\tif err := open(\"file\"); err != nil {\n`, 24) + `"}]},`
			body := `{"messages":[` + strings.Repeat(turn, kib<<10/len(turn)) + `{}]}`
			ask := func(r *run) float64 {
				p.calls = nil
				start := time.Now()
				p.firstLine(r.client, w, body)
				return 1000 * time.Since(start).Seconds()
			}
			var added, plain []float64
			for b.Loop() {
				base := ask(tunnelled)
				added, plain = append(added, ask(read)-base), append(plain, base)
			}
			b.ReportMetric(median(added), "added-ms")
			b.ReportMetric(median(plain), "tunnel-ms")
		})
	}
}
