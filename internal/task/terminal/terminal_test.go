package terminal

import (
	"context"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestThePromptsKeyIsFoundInEveryEncoding(t *testing.T) {
	for sent, want := range map[string]bool{
		"a\x1db": true, "\x1b\x1d": true, "\x1b[93;5u": true, "\x1b[93:125;69:1u": true, "\x1b[27;5;93~": true,
		"]": false, "\x1b[93;1u": false, "\x1b[93;5:3u": false, "\x1b[99;5u": false, pasteStart + "\x1d\x1b[93;5u" + pasteEnd: false,
	} {
		var s splitter
		var inputs []input
		for i := range len(sent) { // a slow line brings each byte by itself
			inputs = append(inputs, s.split(sent[i:i+1], false)...)
		}
		if got := slices.ContainsFunc(inputs, func(in input) bool { is, down := in.opensPrompt(); return is && down }); got != want {
			t.Errorf("%q opens the prompt: %v", sent, got)
		}
	}
}

func TestBytesPassUnchangedBothWays(t *testing.T) {
	parts := []string{
		esc, csi, osc, esc + "P", esc + "O", `\`, "\a", "?1049h", "?1049l", "?6h", "?69h", "99;2r", "5;900s", "999999999b", "9L", "9P", "7;", "m", "é", "漢", "\xff", "\xe6", "\r\n", pasteStart,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var chunks []string
		for range 30 {
			chunks = append(chunks, parts[random.IntN(len(parts))])
		}
		var shown, typed, all strings.Builder
		sc, sp := &screen{out: &shown, width: 9, height: 4}, &splitter{}
		for _, chunk := range append(chunks, "\x18.") {
			all.WriteString(chunk)
			sc.write(chunk)
			for _, in := range sp.split(chunk, false) {
				typed.WriteString(in.raw)
			}
		}
		if shown.String() != all.String() || typed.String() != all.String() {
			t.Fatalf("%q was shown as %q and typed as %q", &all, &shown, &typed)
		}
		sc.resize(3, 2)
		sc.lend()()
	}
}

func TestWhatAKilledCommandLeftIsTakenBack(t *testing.T) {
	var shown strings.Builder
	s := &screen{out: &shown, width: 80, height: 24}
	s.write(csi + "?1049;1003h" + csi + "?25l" + csi + ">1u" + osc + "11;#000000\a" + osc + "10;?\a" + csi + "?2004h" + csi + "?2004l")
	shown.Reset()
	s.close()
	if want := csi + "<1u" + csi + "?1049l" + esc + "7" + resetColours + csi + "?1003l" + csi + "?25h" + esc + "8"; shown.String() != want {
		t.Errorf("got %q, want %q", &shown, want)
	}
}

// A terminal can be made to echo text, which would look like keys.
func TestAnswersToTheCommandAreNoKeys(t *testing.T) {
	outer, inner, err := pty.Open()
	if err != nil {
		t.Skipf("there is no terminal: %v", err)
	}
	defer outer.Close()
	defer inner.Close()
	k, err := takeKeyboard(inner, false)
	if err != nil {
		t.Fatal(err)
	}
	defer k.release()
	const earlier = csi + "1;1R" + csi + "?1;2$y"
	go func() {
		_, _ = io.WriteString(outer, "y\r"+earlier+"y\r")
		asked := ""
		for chunk := range readAhead(outer, 0) {
			if asked += chunk; strings.Count(asked, "6n") == 8 {
				_, _ = io.WriteString(outer, regexp.MustCompile(`H\x1b\[6n`).ReplaceAllString(asked, "R")+"q")
			}
		}
	}()
	var replies []string
	c := &Console{out: inner, keyboard: k, reply: func(reply string) { replies = append(replies, reply) }}
	c.prove(context.Background())
	if key, _ := c.Key(context.Background(), nil); c.Unproven || key.Name != "q" || len(replies) != 2 {
		t.Errorf("the first key is %q, and the command got %q", key, replies)
	}
	gone, stop := context.WithCancel(context.Background())
	stop()
	if c.prove(gone); !c.Unproven {
		t.Error("keys count although the terminal has not answered")
	}
}
