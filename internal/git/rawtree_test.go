package git

import (
	"slices"
	"strings"
	"testing"
)

func FuzzRawTree(f *testing.F) {
	id := "\x00" + strings.Repeat("i", 20)
	f.Add([]byte("100644 a" + id + "40000 b" + id))
	f.Add([]byte("120000 a" + id + "100664 a.b" + id + "040000 a" + id))
	f.Add([]byte("100644 b" + id + "160000 a/b" + id + "1 "))
	f.Fuzz(func(t *testing.T, raw []byte) {
		tree, err := parseRawTree(raw, 20)
		plain, plainErr := parseTree(raw, 20)
		if (err == nil) != (plainErr == nil) {
			t.Fatalf("the readers disagree: %v, %v", err, plainErr)
		}
		if err != nil || tree.flaw != nil {
			return
		}
		for i, e := range tree.entries {
			if e.entry() != plain[i] || slices.ContainsFunc(plain[:i], func(p Entry) bool { return p.Name == plain[i].Name }) {
				t.Errorf("entry %d, %q, is misread or comes twice", i, e.name)
			}
		}
	})
}
