package change_test

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

var megabytes = flag.Int("megabytes", 90, "the size of BenchmarkLargeText's files")

// BenchmarkLargeText reads the facts of one large file of each kind, with a token at its
// end. It reports the CPU time of that, with git's. Run it with -benchtime 1x.
func BenchmarkLargeText(b *testing.B) {
	size := *megabytes * 1e6
	stream := rand.NewChaCha8([32]byte{})
	random := rand.New(stream)
	noise := func(n int) []byte {
		raw := make([]byte, n)
		_, _ = stream.Read(raw)
		return raw
	}
	lines := func(line func(n int) string) func() []byte {
		return func() (content []byte) {
			for n := 0; len(content) < size; n++ {
				content = append(content, line(n)...)
			}
			return content
		}
	}
	record := func(n int) string {
		return fmt.Sprintf(`{"id":%d,"key":"item-%d","author":"José Núñez","sha":"%x","url":"https://api.shop.dev/v2/items/%d","price":%.2f},`,
			n, random.IntN(1e6), noise(20), n, random.Float64()*100)
	}
	for _, kind := range []struct {
		name    string
		content func() []byte
	}{
		{"source", func() []byte { return goSource(b, size) }},
		{"json", lines(func(n int) string { return record(n) + "\n" })},
		{"one-line", lines(record)},
		{"log", lines(func(n int) string {
			return fmt.Sprintf("2025-03-01T10:%02d:%02d.%03dZ INFO auth: access granted user=u%d request_id=%x GET https://shop.dev/api/v1/orders/%d status=200 token=valid\n",
				n/60%60, n%60, n%1000, random.IntN(1e5), noise(8), n)
		})},
		{"csv", lines(func(n int) string {
			return fmt.Sprintf("%d,%x,Monkey Island Rapid Transit,user%d@mail.dev,%.6f,%.6f,2025-03-%02d\n", n, noise(16), n, random.Float64()*90, random.Float64()*180, n%28+1)
		})},
		{"base64", lines(func(int) string { return base64.StdEncoding.EncodeToString(noise(57)) + "\n" })},
		{"base64-of-source", func() []byte { return base64.StdEncoding.AppendEncode(nil, goSource(b, size*3/4)) }},
	} {
		b.Run(kind.name, func(b *testing.B) {
			r := newRig(b, files{"a": "1"})
			r.Git("config", "core.looseCompression", "1")
			tip := r.Commit("Large", files{"large": string(kind.content()[:size]) + "\n" + testrepos.MadeUpToken()})
			before := testrepos.CPU(b)
			for b.Loop() {
				if found := secretsIn(r.push(topicRef, tip).Changes); !strings.HasSuffix(found, " github-pat") {
					b.Fatalf("the token is not among %q", found)
				}
			}
			b.ReportMetric((testrepos.CPU(b)-before).Seconds()/float64(b.N), "cpu-s")
		})
	}
}

// goSource returns size bytes of Go's own source, which is full of keys, tokens and test vectors.
func goSource(b *testing.B, size int) (content []byte) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	err = filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), "src")+"/", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || len(content) >= size || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, _ := os.ReadFile(path) // a folder with such a name adds nothing
		content = append(content, source...)
		return nil
	})
	if err != nil || len(content) == 0 {
		b.Fatalf("cannot read Go's source: %v", err)
	}
	return bytes.Repeat(content, size/len(content)+1)[:size]
}
