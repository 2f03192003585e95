package git

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// looseRepo has a commit on main with a small file and a large one, and a tag of it.
func looseRepo(t *testing.T, format string) (repo *Repo, run func(input string, args ...string) string) {
	t.Helper()
	repo, err := Init(t.Context(), t.TempDir(), format)
	if err != nil {
		t.Fatal(err)
	}
	run = func(input string, args ...string) string {
		t.Helper()
		c := repo.git(append([]string{"-c", "user.name=Dev", "-c", "user.email=dev@example.com"}, args...)...)
		c.stdin = strings.NewReader(input)
		out, err := c.line(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	small, large := run("small\n", "hash-object", "-w", "--stdin"), run(strings.Repeat("x", looseBytes+1), "hash-object", "-w", "--stdin")
	tree := run(fmt.Sprintf("100644 blob %s\tlarge\n100644 blob %s\tsmall\n", large, small), "mktree")
	run("", "update-ref", "refs/heads/main", run("Start\n", "commit-tree", tree))
	run("", "tag", "-m", "First", "v1", "main")
	return repo, run
}

func TestLooseObjectsAreReadAsGitReadsThem(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		repo, run := looseRepo(t, format)
		viaGit := repo.Objects(t.Context())
		defer viaGit.Close()
		if err := viaGit.ensureStarted(); err != nil {
			t.Fatal(err)
		}
		alone := 0
		for _, revision := range []string{"main", "main^{tree}", "main:small", "main:large", "v1"} {
			id := run("", "rev-parse", revision)
			for _, suffix := range []string{"", "^{tree}", "^{commit}", "^{}", "^", "^{tree}^{tree}"} {
				objects := repo.Objects(t.Context())
				got, content, err := objects.Read(id+suffix, 2*looseBytes)
				want, wantContent, wantErr := viaGit.Read(id+suffix, 2*looseBytes)
				if got != want || !bytes.Equal(content, wantContent) || (err == nil) != (wantErr == nil) {
					t.Errorf("%s, %s%s: got %v, %v; git has %v, %v", format, revision, suffix, got, err, want, wantErr)
				}
				if objects.stop == nil {
					alone++
				}
				objects.Close()
			}
		}
		if alone != 6 { // the commit in three ways, the tree in two, and the small file
			t.Errorf("%s: %d names were read without git, not 6", format, alone)
		}
	}
}

func TestStreamEachKeepsItsOrderWhenGitTakesOver(t *testing.T) {
	repo, run := looseRepo(t, "sha1")
	ids := strings.Fields(run("", "rev-parse", "main:small", "main:large", "main"))
	objects := repo.Objects(t.Context())
	defer objects.Close()
	var seen []string
	err := objects.StreamEach(ids, func(object Object, content io.Reader) error {
		raw, err := io.ReadAll(content)
		seen = append(seen, objectID(false, object.Type, raw))
		return err
	})
	if err != nil || fmt.Sprint(seen) != fmt.Sprint(ids) {
		t.Errorf("read %v, %v; want %v", seen, err, ids)
	}
}

func TestADamagedLooseObjectIsLeftToGit(t *testing.T) {
	repo, run := looseRepo(t, "sha1")
	id, other := run("", "rev-parse", "main:small"), run("other\n", "hash-object", "-w", "--stdin")
	path := filepath.Join(repo.ObjectDir(), id[:2], id[2:])
	whole, _ := os.ReadFile(path)
	swapped, _ := os.ReadFile(filepath.Join(repo.ObjectDir(), other[:2], other[2:]))
	for _, file := range [][]byte{whole, nil, whole[:len(whole)/2], whole[:len(whole)-1], swapped} {
		_ = os.Remove(path)
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, ok := repo.looseObjects().find(id); ok != bytes.Equal(file, whole) {
			t.Errorf("the file %q: read is %v", file, ok)
		}
	}
}

func TestTipFindsARefWhereverItIsKept(t *testing.T) {
	repo, run := looseRepo(t, "sha1")
	first := run("", "rev-parse", "main")
	second := run("Next\n", "commit-tree", "-p", first, first+"^{tree}")
	run("", "update-ref", "refs/heads/packed", first)
	run("", "update-ref", "refs/heads/folder/inside", first)
	run("", "pack-refs", "--all")
	run("", "update-ref", "refs/heads/main", second)
	run("", "symbolic-ref", "refs/heads/alias", "refs/heads/main")
	for name, want := range map[string]string{"main": second, "alias": second, "packed": first, "folder": "", "absent": ""} {
		if got, err := repo.Tip(t.Context(), "refs/heads/"+name); got != want || err != nil {
			t.Errorf("%s is at %q, %v; want %q", name, got, err, want)
		}
	}
}
