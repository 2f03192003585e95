package standin

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/testrepos"
)

func madeUp() string { return "q7" + strings.ToLower(rand.Text()) }

func TestOnlyTheSecretsOfADotenvChange(t *testing.T) {
	secret, github := madeUp(), testrepos.MadeUpToken()
	for file, want := range map[string]string{
		"PORT=3000\nA_TOKEN=~\n":                                                "A_TOKEN",
		"\ufeffA_TOKEN=~\r\nPORT=3000\r\n":                                      "A_TOKEN",
		"export a_secret = '~ #1' # mine":                                       "a_secret",
		"A_KEY=\"~\\\"\nmore\"\nPORT=3000\n":                                    "A_KEY",
		"# A_TOKEN=~\nA_TOKEN=~2\n":                                             "A_TOKEN,A_TOKEN (2)",
		"SECRETVALUE=~\n":                                                       "SECRETVALUE",
		"A_TOKEN: ~\n":                                                          "A_TOKEN",
		"OPEN=\"no end\nA_TOKEN=~\n":                                            "A_TOKEN",
		"URL=postgres://app:~@db.acme.io/app?sslmode=off\n":                     "URL",
		"ANY=" + github + " # or " + github + "\n":                              "ANY,a comment",
		"PEM=\"-----BEGIN PRIVATE KEY-----\n~\n-----END PRIVATE KEY-----\"\n":   "PEM",
		"URL=postgres://app:~@localhost/app\nB=redis://:~@cache.acme.io:6379\n": "URL,B",
	} {
		d := Dotenv{Path: filepath.Join(t.TempDir(), ".env"), Real: strings.ReplaceAll(file, "~", secret)}
		testrepos.Must(t, os.WriteFile(d.Path, []byte(d.Real), 0o600))
		shown := d.Show()
		var entries []string
		for _, s := range shown.Secrets {
			entries = append(entries, s.Entry)
			if read, _ := s.Read(nil); read != s.Value && !strings.Contains(s.Value, "\n") {
				t.Errorf("%q: %s is read again as %q", file, s.Entry, read)
			}
		}
		if strings.Contains(shown.Content, secret) || strings.Contains(shown.Content, github) || !shown.Harmless || strings.Join(entries, ",") != want {
			t.Errorf("%q is shown as %q, with %q; harmless: %v", file, shown.Content, entries, shown.Harmless)
		}
		if found := secrets.Values([]byte(shown.Content)); len(found) > 0 {
			t.Errorf("%q: the stand-ins %q count as secrets", file, found)
		}
		if got := d.Restore(shown.Content + "\nNEW=1\n"); got != d.Real+"\nNEW=1\n" {
			t.Errorf("%q comes back as %q", file, got)
		}
	}
}

func TestWhatMustBeRealStays(t *testing.T) {
	d := Dotenv{Real: fmt.Sprintf("URL=postgres://app:%s@127.0.0.1:5432/app\nPGPASSWORD=%[1]s\nJWT_SECRET=dev\nKEYCLOAK_REALM=my-realm-2\nAUTH_REDIRECT=/account/Login2\nSIGNING_KEY=%s\n", madeUp(), madeUp())}
	d.Sort(func(name string) bool { return name == "SIGNING_KEY" }, func() string { return "" })
	if shown := d.Show(); shown.Content != d.Real || !shown.Harmless {
		t.Errorf("got %+v", shown)
	}
	d = Dotenv{Real: "A_TOKEN=" + madeUp()}
	d.Sort(func(string) bool { return false }, func() string { return d.Real })
	if shown := d.Show(); shown.Content != d.Real || shown.Harmless {
		t.Errorf("a committed secret gives %+v", shown)
	}
}

func TestAStandInHasTheShapeOfItsSecret(t *testing.T) {
	key, from := make([]byte, 32), Source{Variable: "KEY"}
	_, _ = rand.Read(key)
	fromHex, _ := hex.DecodeString(from.StandIn(hex.EncodeToString(key)))
	fromBase64, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(from.StandIn("base64:"+base64.StdEncoding.EncodeToString(key)), "base64:"))
	if len(fromHex) != len(key) || len(fromBase64) != len(key) || !from.StandsIn(hex.EncodeToString(fromHex)) {
		t.Errorf("they decode to %x and %x", fromHex, fromBase64)
	}
}

func TestAStandInTurnsBackOnlyWhereItWas(t *testing.T) {
	token, password := madeUp()+" $x", madeUp()
	d := Dotenv{Real: "A_TOKEN='" + token + "'\nURL=postgres://app:" + password + "@db.acme.io/app\n"}
	shown := d.Show()
	standIns := strings.NewReplacer("<T>", shown.Secrets[0].StandIn(token), "<P>", shown.Secrets[1].StandIn(password), "<t>", token, "<p>", password)
	for edited, want := range map[string]string{
		"URL=postgres://app:<P>@db.acme.io/other\nA_TOKEN=<T>\n": "URL=postgres://app:<p>@db.acme.io/other\nA_TOKEN='<t>'\n",
		"# A_TOKEN=<T>\n":                                  "# A_TOKEN='<t>'\n",
		"A_TOKEN=<T>\nVITE_A_TOKEN=<T>\n# <T>\n":           "A_TOKEN='<t>'\nVITE_A_TOKEN=<T>\n# <T>\n",
		"A_TOKEN=<P>\n":                                    "",
		"A_TOKEN=example-<T>\n":                            "",
		"TITLE=`\nA_TOKEN=<T>\n`\n":                        "",
		"URL=postgres://app:<P>@db.acme.io.other.io/app\n": "",
		"URL=postgres://app:<P>@localhost/app\n":           "",
		"URL=postgres://app:<P>@db.acme.io?@localhost/\n":  "",
	} {
		if want == "" {
			want = edited
		}
		if got := d.Restore(standIns.Replace(edited)); got != standIns.Replace(want) {
			t.Errorf("%q comes back as %q", edited, got)
		}
	}
	if lost := d.Lost(d.Real, d.Restore(standIns.Replace("A_TOKEN=<T>\n"))); !slices.Equal(lost, []string{"URL"}) {
		t.Errorf("lost: %q", lost)
	}
}

func TestUTF16GivesTheSameResultAsUTF8(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide := func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			testrepos.Must(t, err)
			return encoded
		}
		plain := Dotenv{Real: "A_TOKEN=" + madeUp() + "\r\nTITLE=Café\r\n"}
		d, want := Dotenv{Real: wide(plain.Real)}, plain.Show().Content
		if shown := d.Show(); shown.Content != wide(want) || !shown.Harmless {
			t.Errorf("got %+v", shown)
		}
		if d.Restore(wide(want+"NEW=1")) != wide(plain.Real+"NEW=1") || d.Restore(want) != plain.Real {
			t.Error("an edit does not get the real value back")
		}
		if kept, lost := d.Lost(d.Real, plain.Real), d.Lost(d.Real, wide("TITLE=Café")); len(kept) != 0 || len(lost) != 1 {
			t.Errorf("lost: %q and %q", kept, lost)
		}
		if cut := (Dotenv{Real: d.Real + "x"}).Show(); cut.Harmless {
			t.Errorf("a damaged file gives %+v", cut)
		}
		if d.Sort(func(string) bool { return false }, func() string { return d.Real }); d.Show().Harmless {
			t.Error("a committed secret counts as harmless")
		}
	}
}
