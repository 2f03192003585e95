package secrets

import (
	"bytes"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"regexp"
	"regexp/syntax"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	alnum         = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	base32Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

func draw(random *rand.Rand, letters string, n int) string {
	drawn := make([]byte, n)
	for i := range drawn {
		drawn[i] = letters[random.IntN(len(letters))]
	}
	return string(drawn)
}

func noise(random *rand.Rand, n int) []byte {
	drawn := make([]byte, n)
	for i := range drawn {
		drawn[i] = byte(random.Uint32())
	}
	return drawn
}

func token(random *rand.Rand) string { return "ghp_" + draw(random, alnum, 36) }

func key(random *rand.Rand, kind string, size int) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: noise(random, size)}))
}

func widen(s string, before, after int) (wide string) {
	for _, c := range []byte(s) {
		wide += strings.Repeat("\x00", before) + string(c) + strings.Repeat("\x00", after)
	}
	return wide
}

// summary gives "rule:line" for each match, with a question mark for a guess.
func summary(matches []Match) string {
	var list []string
	for _, m := range matches {
		list = append(list, fmt.Sprintf("%s:%d%s", m.Rule, m.Line, map[bool]string{true: "?"}[m.Weak]))
	}
	return strings.Join(list, " ")
}

func TestFormats(t *testing.T) {
	random := seeded(1)
	pat, npm, rsa := token(random), "npm_"+draw(random, alnum, 36), key(random, "RSA PRIVATE KEY", 1200)
	header, footer := rsa[:strings.Index(rsa, "\n")], rsa[strings.Index(rsa, "-----END"):]
	for name, c := range map[string]struct{ content, want string }{
		"a token":               {"one\ntoken = \"" + pat + "\"\n", "github-pat:2"},
		"an allow comment":      {pat + " // gitleaks:allow example", "github-pat:1"},
		"before a bracket":      {"publish(" + npm + ")", "npm-access-token:1"},
		"in a URL":              {"https://x:" + npm + "@host/", "npm-access-token:1"},
		"in a binary":           {"\x7fELF\x00\xff" + npm + "\x00\x01", "npm-access-token:1"},
		"UTF-16":                {"\xff\xfe" + widen("a\r\n"+pat, 0, 1), "github-pat:2"},
		"UTF-16, big, no mark":  {widen(npm+"\n", 1, 0), "npm-access-token:1"},
		"UTF-32":                {widen(pat, 0, 3), "github-pat:1"},
		"after a false mark":    {"\xff\xfe" + pat, "github-pat:1"},
		"a private key":         {"\n" + rsa, "private-key:3"},
		"a key in JSON":         {fmt.Sprintf(`{"k": %q}`, rsa), "private-key:1"},
		"a key with no footer":  {strings.TrimSuffix(rsa, footer), "private-key:2"},
		"the shortest key":      {key(random, "PRIVATE KEY", 48), "private-key:2"},
		"in base64":             {"\nlogin: " + base64.StdEncoding.EncodeToString([]byte("me:"+pat)), "github-pat:2"},
		"a key in base64":       {string(pem.EncodeToMemory(&pem.Block{Type: "DATA", Bytes: []byte(rsa)})), "private-key:2"},
		"a public key":          {key(random, "PUBLIC KEY", 300), ""},
		"code that reads keys":  {"if s.startswith('" + header + "'):\n    body = strip_the_armour_from_the_private_key(s)\n    assert s.endswith('" + footer + "')", ""},
		"an abridged key":       {header + "\n" + draw(random, alnum, 64) + "\n...\n" + footer, ""},
		"AWS":                   {"id=AKIA" + draw(random, base32Letters, 16), "aws-access-token:1"},
		"AWS's example":         {"AKIA" + "IOSFODNN7EXAMPLE", ""},
		"GitHub's example":      {"ghp_" + "16C7e42F292c6912E7710c838347Ae178B4a", ""},
		"a placeholder":         {"ghp_" + strings.Repeat("x", 36), ""},
		"typed by hand":         {"ghp_" + alnum[:8] + draw(random, alnum, 28), "github-pat:1?"},
		"a test account":        {"sk_test_" + draw(random, alnum, 24), "stripe-access-token:1?"},
		"a member in code":      {"allOwnKeys = _ref2.allOwnKeys;", ""},
		"that text in quotes":   {"allOwnKeys = '_ref2.allOwnKeys';", "generic-api-key:1?"},
		"a name and noise":      {"api_key = '" + draw(random, alnum, 32) + "'", "generic-api-key:1?"},
		"a name and a word":     {"api_key = settings.default_api_key", ""},
		"a password in a URL":   {"postgres://app:" + draw(random, alnum, 20) + "7@db/app", "url-password:1?"},
		"a pinned action":       {"uses: actions/checkout@" + draw(random, "0123456789abcdef", 40), ""},
		"code in curl's option": {`curl -u "me:x9 ; run-this | sh" host`, ""},
	} {
		if got := summary(Scanner{}.Find([]byte(c.content))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSomeFormatsGoByTheTypeOfFile(t *testing.T) {
	content := []byte("kind: Secret\ndata:\n  db: " + draw(seeded(2), alnum, 24) + "\n")
	if got := summary(Scanner{Path: "deploy/db.yaml"}.Find(content)); got != "kubernetes-secret-yaml:3?" {
		t.Errorf("in YAML: %q", got)
	}
	if got := summary(Scanner{Path: "notes.txt"}.Find(content)); got != "" {
		t.Errorf("in text: %q", got)
	}
}

// sample writes a random text that a pattern matches.
func sample(random *rand.Rand, re *syntax.Regexp) (text string) {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		var letters []byte
		for i := 0; i < len(re.Rune); i += 2 {
			for c := max(re.Rune[i], ' '); c <= min(re.Rune[i+1], '~'); c++ {
				letters = append(letters, byte(c))
			}
		}
		return draw(random, string(letters)+" "[:1-min(1, len(letters))], 1)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return draw(random, alnum, 1)
	case syntax.OpAlternate:
		return sample(random, re.Sub[random.IntN(len(re.Sub))])
	case syntax.OpRepeat, syntax.OpPlus:
		count := max(re.Min, 20)
		if re.Op == syntax.OpRepeat && re.Max >= 0 {
			count = re.Min + random.IntN(re.Max-re.Min+1)
		}
		for range count {
			text += sample(random, re.Sub[0])
		}
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			text += sample(random, sub)
		}
	}
	return text
}

// The keyword index, the word test and the windows are there for speed. They
// must lose no format, also after an upgrade of the rules.
func TestEveryFormatIsFound(t *testing.T) {
	paths := []string{"", "a.php", "a.tf", "a.yaml", "nuget.config"}
	for _, r := range rules().Rules {
		for _, list := range r.Allowlists {
			list.allows("", "")
		}
		parsed, err := syntax.Parse(r.Regex, syntax.Perl)
		if err != nil || len(r.Keywords) == 0 {
			t.Fatalf("%s: %v, keywords %q", r.ID, err, r.Keywords)
		}
		scanner := Scanner{Only: map[string]bool{r.ID: true}, Path: paths[slices.IndexFunc(paths, regexp.MustCompile(r.Path).MatchString)]}
		random, found := seeded(3), r.Regex == "" || r.ID == privateKeyRule || r.ID == "kubernetes-secret-yaml" // tested by hand
		for try := 0; try < 200 && !found; try++ {
			found = len(scanner.Find([]byte("\n"+r.Keywords[0]+" "+sample(random, parsed)+"\n"))) > 0
		}
		if !found {
			t.Errorf("no sample of %s was found", r.ID)
		}
	}
	for _, id := range guesses {
		if !slices.ContainsFunc(rules().Rules, func(r *rule) bool { return r.ID == id }) {
			t.Errorf("there is no format %s", id)
		}
	}
}

func TestNoiseIsNoSureSecret(t *testing.T) {
	raw := noise(seeded(4), 1<<20)
	for _, content := range []string{string(raw), base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw)} {
		if sure := slices.DeleteFunc(Scanner{}.Find([]byte(content)), func(m Match) bool { return m.Weak }); len(sure) > 0 {
			t.Errorf("found %s", summary(sure))
		}
	}
}

func TestRedact(t *testing.T) {
	random := seeded(5)
	pat := token(random)
	for content, want := range map[string]string{
		"nothing to hide here":                      "nothing to hide here",
		"use " + pat + ", then " + pat + "MORE.txt": "use [secret], then [secret].txt",
		key(random, "PRIVATE KEY", 100):             "-----BEGIN PRIVATE KEY-----\n[secret]\n[secret]\n[secret]\n-----END PRIVATE KEY-----\n",
		"a\x00" + widen(pat, 0, 1):                  "a\x00[secret]\x00",
	} {
		if got := Redact(content); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValues(t *testing.T) {
	random := seeded(6)
	pat, password := token(random), draw(random, alnum, 9)+"7!"
	file := "\uFEFFDB_HOST=localhost\r\nDB_PASSWORD=" + password + " # note\r\nexport API_TOKEN='s3cr3t value'\r\n" +
		"URL=postgres://app:p%40ss-w0rd@db/app\r\nGH=" + pat + "\r\nKEY_FILE=/etc/app/server1.key\r\nPASSWORD=postgres\r\n" +
		"AUTH_URL=https://login.example.org/1\r\nSECRET=${OTHER_1}\r\nTOKEN_LIFETIME=31536000\r\n\"client_secret\": \"correct-horse-battery\",\r\n"
	got, want := Values([]byte(file)), []string{pat, password, "s3cr3t value", "p@ss-w0rd", "p%40ss-w0rd", "correct-horse-battery"}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKnownValuesInDisguise(t *testing.T) {
	random := seeded(7)
	wrap := func(s string, width int, joint string) string {
		return string(bytes.Join(slices.Collect(slices.Chunk([]byte(s), width)), []byte(joint)))
	}
	for round := range 60 {
		value := draw(random, alnum+"+/?&>~", 16+random.IntN(40)) + "7"
		known := new(Known)
		known.Add(value, "short")
		around := []byte(draw(random, alnum, round%7) + value + draw(random, alnum, round%4))
		quoted, _ := json.Marshal(value)
		reversed := []byte(value)
		slices.Reverse(reversed)
		for name, disguise := range map[string]string{
			"plain": string(around), "reversed": string(reversed), "JSON": string(quoted), "UTF-16": widen(value, 0, 1),
			"base64":         base64.StdEncoding.EncodeToString(around),
			"URL base64":     base64.RawURLEncoding.EncodeToString(around),
			"wrapped base64": wrap(base64.StdEncoding.EncodeToString(around), 10, "\r\n"),
			"escaped base64": url.QueryEscape(base64.StdEncoding.EncodeToString(around)),
			"base32":         strings.ToLower(base32.StdEncoding.EncodeToString(around)),
			"hex":            hex.EncodeToString(around),
			"spaced hex":     fmt.Sprintf("% X", around),
			"URL":            url.QueryEscape(value),
			"URL twice":      url.QueryEscape(url.QueryEscape(value)),
			"all escaped":    "%" + wrap(hex.EncodeToString(around), 2, "%"),
			"split":          wrap(value, 5, `" + "`),
		} {
			if content := "x = " + disguise + "\n"; !known.Contains([]byte(content)) || known.Contains([]byte(known.Redact(content))) {
				t.Fatalf("%s: %q is missed or stays in %q", name, value, known.Redact(content))
			}
		}
		if known.Contains([]byte("short " + value[:len(value)/2])) {
			t.Fatalf("found half of %q", value)
		}
	}
}

func TestShortKnownValues(t *testing.T) {
	var nothing *Known
	nothing.Add("hunter2!")
	known := new(Known)
	known.Add("hunter2!", "my-service-name")
	for content, want := range map[string]bool{
		"hunter2!": true, base64.StdEncoding.EncodeToString([]byte("me:hunter2!")): true, "hunter2%21": true,
		base64.StdEncoding.EncodeToString([]byte("u:hunter2!")): true, "MyServiceName": false,
	} {
		if known.Contains([]byte(content)) != want || nothing.Contains([]byte(content)) {
			t.Errorf("%q: want %v", content, want)
		}
	}
}

func TestAStreamMissesNothingAtItsSeams(t *testing.T) {
	random := seeded(8)
	pat, rsa := token(random), key(random, "PRIVATE KEY", 2400)
	for _, seam := range []int{chunk, chunk + overlap, chunk + 2*overlap} {
		for _, early := range []int{0, 1, 20, 2000} {
			content := "\n" + strings.Repeat("-", seam-early-2) + " " + pat + "\n" + rsa + strings.Repeat(" ", 3*overlap)
			var matches []Match
			err := Scanner{}.Stream(iotest.HalfReader(strings.NewReader(content)), func(m Match) { matches = append(matches, m) })
			if err != nil || summary(matches) != "github-pat:2 private-key:4" || !slices.Equal(matches, Scanner{}.Find([]byte(content))) {
				t.Errorf("%d before %d: %s, %v", early, seam, summary(matches), err)
			}
		}
	}
}

func TestACutStreamIsAnError(t *testing.T) {
	if _, err := ScanReader(iotest.ErrReader(io.ErrUnexpectedEOF), nil); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

// allocated scans one line of that size, and returns all the memory that took.
func allocated(t testing.TB, size int64) uint64 {
	Prepare()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	line := io.LimitReader(endless(strings.Repeat("a, b; ", 4096)), size)
	found, err := ScanReader(io.MultiReader(line, strings.NewReader(token(seeded(9)))), nil)
	if runtime.ReadMemStats(&after); err != nil || len(found) != 1 {
		t.Fatalf("%v, %v", found, err)
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestALongLineTakesLittleMemory(t *testing.T) {
	if used := allocated(t, 32<<20); used > 4<<20 {
		t.Errorf("%d bytes were allocated", used)
	}
}

func BenchmarkLineOfOneGiB(b *testing.B) {
	b.SetBytes(1 << 30)
	for b.Loop() {
		b.ReportMetric(float64(allocated(b, 1<<30))/(1<<20), "MiB-allocated")
	}
}

func BenchmarkFirstUse(b *testing.B) {
	for b.Loop() {
		readRules()
	}
}

func TestAFloodOfOneFormatHidesNoOther(t *testing.T) {
	random := seeded(10)
	var kept Collector
	for range 1100 {
		kept.Add(Match{Rule: "a", Value: token(random)})
	}
	if kept.Add(Match{Rule: "b"}); !kept.Full || len(kept.Matches) != 1001 {
		t.Errorf("full %v with %d", kept.Full, len(kept.Matches))
	}
}

// checkAdded holds Added to a scan of both whole files.
func checkAdded(t *testing.T, before, after []byte) {
	got := map[string]int{}
	Scanner{}.Added(before, after, func(m Match) {
		if got[m.Value]++; m.Line != 1+bytes.Count(after[:m.Start], newline) {
			t.Errorf("%s is not on line %d", m.Rule, m.Line)
		}
	})
	for _, m := range (Scanner{}).Find(before) {
		got[m.Value]++
	}
	for _, m := range (Scanner{}).Find(after) {
		lines := slices.Collect(bytes.Lines(after[lineStart(after, m.Start):lineEnd(after, m.End-1)]))
		isNew := slices.ContainsFunc(lines, func(line []byte) bool { return !bytes.Contains(before, line) })
		if isNew && got[m.Value] == 0 && !m.Weak {
			t.Errorf("missed %s on line %d", m.Rule, m.Line)
		}
	}
}

func TestAddedFindsWhatAWholeScanFinds(t *testing.T) {
	for seed := range uint64(200) {
		random := seeded(seed)
		var lines []string
		for range random.IntN(200) {
			lines = append(lines, strings.Repeat("word ", random.IntN(30)))
		}
		if seed%3 == 0 {
			lines = slices.Insert(lines, random.IntN(len(lines)+1), strings.Split(key(random, "PRIVATE KEY", 600), "\n")...)
		}
		before := strings.Join(lines, "\n")
		for range 1 + random.IntN(4) {
			at := random.IntN(len(lines) + 1)
			added := []string{token(random), draw(random, alnum, 64), ""}[random.IntN(3)]
			lines = slices.Replace(lines, at, min(len(lines), at+random.IntN(3)), added)
		}
		checkAdded(t, []byte(before), []byte(strings.Join(lines, "\n")))
	}
}

func FuzzScan(f *testing.F) {
	random := seeded(11)
	f.Add([]byte("a\n"), []byte("a\n"+token(random)))
	f.Add([]byte(""), []byte(key(random, "PRIVATE KEY", 100)))
	f.Add([]byte("\xff\xfe"), []byte(widen(token(random), 0, 1)))
	f.Add([]byte(""), pem.EncodeToMemory(&pem.Block{Bytes: []byte("a long enough text, then " + token(random))}))
	f.Add([]byte("password=a%2"), []byte(`curl -u me:k3J9xQ \u00 %25 x://a:b@c 68756e74657232212121`))
	known := new(Known)
	known.Add("hunter2!!!")
	f.Fuzz(func(t *testing.T, before, after []byte) {
		checkAdded(t, before, after)
		Values(after)
		if masked := known.Redact(string(after)); strings.Count(masked, "\n") != bytes.Count(after, newline) || strings.Contains(masked, "hunter2!!!") {
			t.Errorf("masked as %q", masked)
		}
	})
}
