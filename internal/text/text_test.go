package text

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

func TestRawSurvivesJSON(t *testing.T) {
	pieces := []string{"a", "\xff", "\xfe", "\uFFFD", "ff", "é", `\`, "\xef\xbf"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var name Raw
		for range random.IntN(6) {
			name += Raw(pieces[random.IntN(len(pieces))])
		}
		encoded, err := json.Marshal(name)
		if err != nil {
			t.Fatal(err)
		}
		var back Raw
		if err := json.Unmarshal(encoded, &back); err != nil || back != name {
			t.Fatalf("%q came back as %q (%v)", name, back, err)
		}
	}
}

func TestTerminalObeysNothing(t *testing.T) {
	const hostile = "a\x1b[2J\r\n\u202eb\xff\té"
	if got, want := Line(hostile), `a\x1b[2J\x0d\x0a<U+202E>b\xff\x09é`; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
	if got, want := Block(hostile), "a\\x1b[2J\\x0d\n<U+202E>b\\xff\té"; got != want {
		t.Errorf("Block = %q, want %q", got, want)
	}
}

func TestNormalize(t *testing.T) {
	for _, saved := range []string{"a\nb\n", "\uFEFFa\r\nb\r\n", "\xff\xfea\x00\r\x00\n\x00b\x00\n\x00"} {
		if got := string(Normalize([]byte(saved))); got != "a\nb\n" {
			t.Errorf("Normalize(%q) = %q", saved, got)
		}
		if IsBinary([]byte(saved)) || !IsBinary([]byte(saved+"\x00\x00")) {
			t.Errorf("%q is text, and binary with a NUL after it", saved)
		}
	}
}
