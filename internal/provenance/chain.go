// Package provenance says where commits came from. It keeps attestations in git,
// as one append-only chain of commits for each key and ref under refs/escrow/, and
// works out what they prove: which commits they cover, whether every guarded change
// of a history was approved, and which earlier approvals count for a push.
package provenance

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// ChainPrefix starts the name of every chain.
const ChainPrefix = "refs/escrow/"

const (
	bundleFile = "bundle.json"
	keyFile    = "key.pem"

	maxBundle = 256 << 20
	maxSmall  = 4 << 10 // a key, a tree or a commit
)

// ChainRef names the chain of what key attests about ref.
func ChainRef(key attest.Verifier, ref text.Raw) string {
	sum := sha256.Sum256([]byte(key.ID() + "\n" + string(ref)))
	return ChainPrefix + hex.EncodeToString(sum[:20])
}

// ChainTips picks the chains from a repository's refs.
func ChainTips(refs map[string]string) map[string]string {
	tips := map[string]string{}
	for name, id := range refs {
		if strings.HasPrefix(name, ChainPrefix) {
			tips[name] = id
		}
	}
	return tips
}

// AppendLink writes the commit that adds an attestation after parent, which is
// empty at a chain's start. The same arguments give the same commit.
func AppendLink(w *git.Writer, parent string, a *attest.Attestation) (string, error) {
	bundle, err1 := w.Blob(a.Bundle)
	key, err2 := w.Blob(a.SignedBy().Encode())
	if err := cmp.Or(err1, err2); err != nil {
		return "", err
	}
	tree, err := w.Tree(git.Entry{Name: bundleFile, Mode: git.ModeFile, ID: bundle}, git.Entry{Name: keyFile, Mode: git.ModeFile, ID: key})
	if err != nil {
		return "", err
	}
	return w.Object("commit", commit(tree, parent, a))
}

func commit(tree, parent string, a *attest.Attestation) []byte {
	if parent != "" {
		parent = "parent " + parent + "\n"
	}
	who := fmt.Sprintf("git-escrow <git-escrow@invalid> %d +0000", max(0, a.Time.Unix()))
	return fmt.Appendf(nil, "tree %s\n%sauthor %s\ncommitter %s\n\nAttestation, chain format 1\n", tree, parent, who, who)
}

// A Link is one commit of a chain. Nothing in it is trusted.
type Link struct {
	Commit, Parent string
	Bundle, Key    []byte // nil if the commit has none

	tooLarge bool // its bundle was left unread
	tree     git.Tree
	plain    []byte
}

// walkChain visits a chain from its tip back to its start, until visit returns false.
// A tip that is not a commit has no links.
func walkChain(objects *git.Objects, tip string, visit func(*Link) bool) error {
	return walk(objects, tip, maxBundle, visit)
}

func walk(objects *git.Objects, tip string, largest int64, visit func(*Link) bool) error {
	for tip != "" {
		object, raw, err := objects.Read(tip, 1<<20)
		if errors.Is(err, git.ErrTooLarge) || err == nil && object.Type != "commit" {
			return nil
		} else if err != nil {
			return err
		}
		link := &Link{Commit: tip, plain: raw}
		lines := bytes.SplitN(raw, []byte("\n"), 3)
		tree, _ := bytes.CutPrefix(lines[0], []byte("tree "))
		if len(lines) < 3 || !git.IsID(string(tree)) {
			return nil
		}
		if parent, ok := bytes.CutPrefix(lines[1], []byte("parent ")); ok && git.IsID(string(parent)) {
			link.Parent = string(parent)
		}
		link.tree = objects.TreeByID(string(tree))
		if link.Bundle, link.tooLarge, err = readFile(link.tree, bundleFile, largest); err != nil {
			return err
		}
		if link.Key, _, err = readFile(link.tree, keyFile, maxSmall); err != nil {
			return err
		}
		if !visit(link) {
			break
		}
		tip = link.Parent
	}
	return nil
}

func readFile(tree git.Tree, name string, limit int64) (content []byte, tooLarge bool, err error) {
	content, err = tree.ReadFile(name, limit)
	if tooLarge = errors.Is(err, git.ErrTooLarge); tooLarge || errors.Is(err, fs.ErrNotExist) {
		return nil, tooLarge, nil
	}
	return content, false, err
}

// ReadChains returns what the keys attest in the chains with these tips. Bundles of
// other keys, and whatever else a writer put there, count for nothing.
func ReadChains(objects *git.Objects, tips []string, keys []attest.Verifier) ([]*attest.Attestation, error) {
	var found []*attest.Attestation
	seen := map[string]bool{}
	for _, tip := range tips {
		err := walkChain(objects, tip, func(link *Link) bool {
			if seen[link.Commit] {
				return false
			}
			seen[link.Commit] = true
			if a, err := attest.VerifyWith(link.Bundle, keys...); err == nil {
				found = append(found, a)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
