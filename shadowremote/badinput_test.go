package shadowremote

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/shadowremote/internal/smarthttp"
	"example.com/git-escrow/testrepos"
)

// goesOn checks that bad input has left nothing behind, and that a push still lands.
func (w *world) goesOn() {
	w.Helper()
	w.eventually("no stage is left", func() bool { return len(w.stages()) == 0 })
	w.equal("the real remote's refs", w.origin.Git("for-each-ref", "--format=%(refname)"), mainRef)
	w.equal("open records", len(w.records(ledger.Open...)), 0)
	w.agent.Git("reset", "--quiet", "--hard", "origin/main")
	w.agent.Commit("Nothing", nil)
	w.push("topic")
}

func TestMalformedPushes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	id := harmless(w.agent, "one")
	pack, zero := w.pack(id), zeroID("sha1")
	flipped := []byte(pack)
	flipped[len(pack)/2] ^= 0xff
	blob, _ := hex.DecodeString(w.agent.Git("rev-parse", "HEAD:README.md"))
	withTree := func(names ...string) string {
		var raw strings.Builder
		for _, name := range names {
			raw.WriteString("100644 " + name + "\x00" + string(blob))
		}
		tree := w.agent.Feed(raw.String(), "hash-object", "-w", "-t", "tree", "--literally", "--stdin")
		commit := w.agent.Git("commit-tree", "-p", "main", "-m", "Odd tree", tree)
		return creation(topic, commit) + w.pack(commit)
	}
	second := harmless(w.agent, "two")
	command := func(ref, capabilities string) string {
		return smarthttp.Packet(zero + " " + id + " " + ref + capabilities)
	}
	for name, c := range map[string]struct{ body, want string }{
		"a truncated pack":       {creation(topic, id) + pack[:len(pack)-30], "the pack cannot be taken"},
		"a corrupt pack":         {creation(topic, id) + string(flipped), "the pack cannot be taken"},
		"no pack":                {creation(topic, id), "ends too early"},
		"something else":         {creation(topic, id) + "this is not a pack", "no pack where one should be"},
		"a pack without the tip": {creation(topic, second) + pack, "not judged"},
		"a pack with a gap":      {creation(topic, second) + w.pack(second, "^"+id), "does not have"},
		"a name twice in a tree": {withTree("a", "a"), "duplicateEntries"},
		"a .git in a tree":       {withTree(".GIT"), "hasDotgit"},
		"a bad length":           {"zzzz", "bad packet length"},
		"a short length":         {"0003", "bad packet length"},
		"a cut packet":           {"00ffabc", "ends too early"},
		"nothing":                {"", "ends too early"},
		"a bad id":               {creation(topic, "HEAD"), "malformed command"},
		"ids of another format":  {smarthttp.Packet(zeroID("sha256")+" "+strings.Repeat("a", 64)+" "+topic) + smarthttp.Flush, "uses sha1"},
		"a ref twice":            {command(topic, "\x00 report-status") + command(topic, "") + smarthttp.Flush + pack, "twice"},
		"a certificate":          {smarthttp.Packet("push-cert\x00 report-status") + command(topic, "") + smarthttp.Flush + pack, "without --signed"},
		"a line end in a name":   {creation("refs/heads/a\nb", id) + pack, "bad ref name"},
		"a name outside refs/":   {creation("HEAD", id) + pack, "bad ref name"},
	} {
		if said := w.rawPush(c.body); !strings.Contains(said, c.want) || strings.Contains(said, "ok refs/") {
			t.Errorf("%s: want %q in %q", name, c.want, said)
		}
	}
	w.goesOn()
}

func TestNamesThatImitate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowAll)
	id := harmless(w.agent, "one")
	for _, name := range []string{"refs/heads/main", "MAIN", "m\u0430in", "ma\u200bin", "\uff4dain", "HEAD", id} {
		w.refused("bad ref name", "topic:refs/heads/"+name)
	}
	w.refused("which this push makes too", "--atomic", "topic:fix", "topic:Fix")
	token := testrepos.MadeUpToken()
	w.refused("holds a secret", "topic:"+token)
	w.refused("holds a secret", "topic", "-o", "note="+token)
	w.goesOn()

	harmless(w.agent, "two")
	w.origin.Git("symbolic-ref", "refs/heads/master", mainRef)
	w.refused("another name for", "topic:master")
	w.origin.Git("update-ref", "refs/heads/refs/heads/release", "main")
	w.agent.Git("fetch", "--quiet")
	id = w.agent.Tip(topic)
	w.says(w.rawPush(creation("refs/heads/release", id)+w.pack(id)), "ambiguous", "ng refs/heads/release")
}

func TestEachLimitIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[limits]\npush_size = \"64 KiB\"\npush_refs = 2\npush_commits = 2\npush_paths = 3\n")
	w.refused("limits.push_refs", "topic:a", "topic:b", "topic:c", "topic:d")
	w.agent.Commit("Many files", testrepos.Files{"a": "a", "b": "b", "c": "c", "d": "d"})
	w.refused("limits.push_paths", "topic")
	w.agent.Git("reset", "--quiet", "--hard", "main")
	for range 3 {
		w.agent.Commit("Step", nil)
	}
	w.refused("limits.push_commits", "topic")
	random := make([]byte, 8<<20) // more than the sockets take while nobody reads
	_, _ = rand.Read(random)
	w.agent.Commit("Large", testrepos.Files{"large.bin": string(random)})
	w.refused("limits.push_size", "topic")
	w.goesOn()
}

func TestAnAgentsQuotas(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[limits]\nheld_actions = 1\nadmissions_per_hour = 1\n")
	w.push("topic:first")
	w.refused("limits.admissions_per_hour", "topic:second")
	w.risky()
	w.agent.Try("push", "origin", "topic:third")
	w.refused("limits.held_actions", "topic:fourth")
}

func TestAClientThatStallsOrLeaves(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "[serve]\nstall_timeout = \"3s\"\n")
	id := harmless(w.agent, "one")
	body := creation(topic, id) + w.pack(id)
	address, err := url.Parse(w.url)
	w.check(err)
	start := func() net.Conn {
		conn, err := net.Dial("tcp", address.Host)
		w.check(err)
		t.Cleanup(func() { conn.Close() })
		_, err = fmt.Fprintf(conn, "POST %s/%s HTTP/1.1\r\nHost: escrow\r\nConnection: close\r\nContent-Type: application/x-git-receive-pack-request\r\nContent-Length: %d\r\n\r\n%s",
			address.Path, receivePack, len(body), body[:len(body)-30])
		w.check(err)
		return conn
	}
	start().Close()
	said, _ := io.ReadAll(start())
	w.says(string(said), "serve.stall_timeout", "ng "+topic)
	w.write(w.home().File(), "")
	w.start()
	w.agent.Git("remote", "set-url", "origin", w.serve(w.session("bot")))
	w.goesOn()
}

func TestMalformedFetches(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	var bomb bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&bomb, gzip.BestSpeed)
	_, _ = zip.Write(make([]byte, maxFetchRequest+1))
	w.check(zip.Close())
	for _, c := range []struct{ encoding, body, want string }{
		{"gzip", bomb.String(), "too much at once"},
		{"gzip", "plain, and not gzip", "gzip"},
		{"br", "0000", "unknown encoding"},
		{"", "nonsense", "bad packet length"},
		{"", smarthttp.Packet("command=object-info") + smarthttp.Flush, "unknown command"},
	} {
		request, err := http.NewRequest(http.MethodPost, w.url+"/"+uploadPack, strings.NewReader(c.body))
		w.check(err)
		request.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		request.Header.Set("Content-Encoding", c.encoding)
		reply, err := http.DefaultClient.Do(request)
		w.check(err)
		said, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		w.says(string(said), "ERR escrow: ", c.want)
	}
	for _, path := range []string{"/HEAD", "/info/refs", "/objects/info/packs", "/info/lfs/objects/../../../key.pem/1"} {
		reply, err := http.Get(w.url + path)
		w.check(err)
		reply.Body.Close()
		w.equal(path, reply.StatusCode, http.StatusNotFound)
	}
	w.goesOn()
}

// Whatever the reader accepts is well formed, and reads the same when it is
// written out again.
func FuzzReadPush(f *testing.F) {
	id, zero := strings.Repeat("a", 40), zeroID("sha1")
	f.Add(creation(topic, id) + "PACK")
	f.Add(smarthttp.Packet("shallow "+id) + smarthttp.Packet(id+" "+zero+" "+topic+"\x00 atomic push-options\n") + smarthttp.Packet(zero+" "+id+" refs/tags/v1") +
		smarthttp.Flush + smarthttp.Packet("ci.skip") + smarthttp.Packet("escrow.wait=1m") + smarthttp.Flush)
	f.Add(smarthttp.Packet("command=fetch") + "0001" + smarthttp.Packet("want "+id) + smarthttp.Packet("ref-prefix refs/") + smarthttp.Flush)
	f.Add("0004" + "0002" + "fff1")
	limits := config.Default().Limits
	limits.PushRefs = 3
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = smarthttp.ReadFetch([]byte(body))
		p, err := smarthttp.ReadPush(strings.NewReader(body), limits, 0)
		if err != nil || len(p.Updates) == 0 {
			return
		}
		again, capabilities := "", "\x00 push-options"
		for _, u := range p.Updates {
			wire := func(id string) string { return id + strings.Repeat("0", p.IDSize-len(id)) }
			if !git.IsID(wire(u.Old)) || !git.IsID(wire(u.New)) || len(p.Updates) > limits.PushRefs {
				t.Fatalf("accepted %q", p.Updates)
			}
			if checkName(u, &snapshot{}) == nil && strings.ContainsAny(u.Ref, "\x00\n :*") {
				t.Fatalf("accepted the name %q", u.Ref)
			}
			again, capabilities = again+smarthttp.Packet(wire(u.Old)+" "+wire(u.New)+" "+u.Ref+capabilities+"\n"), ""
		}
		again += smarthttp.Flush
		for _, option := range p.Options {
			again += smarthttp.Packet(option + "\n")
		}
		q, err := smarthttp.ReadPush(strings.NewReader(again+smarthttp.Flush), limits, 0)
		if err != nil || fmt.Sprintf("%q %q", p.Updates, p.Options) != fmt.Sprintf("%q %q", q.Updates, q.Options) {
			t.Fatalf("read %+v, and then %+v, %v", p, q, err)
		}
	})
}
