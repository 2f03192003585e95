package change

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
)

const (
	// maxMessage bounds a commit or tag object, which is read whole.
	maxMessage = 16 << 20
	// maxNesting bounds a chain of tags of tags.
	maxNesting = 100
	// maxLabel is how much of a subject or an author's name is a fact.
	maxLabel = 300
	// maxTrailers is how many lines of trailers are read.
	maxTrailers = 200
)

// readCommits reads the facts of the commits that it has not read, and notes their trees.
func (r *reader) readCommits(nodes []git.Node) error {
	unread := slices.DeleteFunc(ids(nodes), func(id string) bool { return r.commits[id] != nil })
	return r.objects.StreamEach(unread, func(object git.Object, content io.Reader) error {
		raw, err := readMessage(object, content)
		if err != nil {
			return err
		}
		if r.trees[object.ID], err = firstID(object, raw, "tree "); err != nil {
			return err
		}
		matches := secrets.Scanner{Known: r.Known}.Find(raw)
		commit := parseCommit(secrets.Cover(raw, matches))
		commit.ID, commit.Secrets = object.ID, messageSecrets(raw, matches, "message")
		r.commits[object.ID] = &commit
		return nil
	})
}

// commit returns the facts of a commit, which is asked for once.
func (r *reader) commit(node git.Node) (facts.Commit, error) {
	if err := r.readCommits([]git.Node{node}); err != nil {
		return facts.Commit{}, err
	}
	commit := *r.commits[node.ID]
	delete(r.commits, node.ID)
	commit.Parents = append([]string{}, node.Parents...)
	return commit, nil
}

func readMessage(object git.Object, content io.Reader) ([]byte, error) {
	if object.Size > maxMessage {
		return nil, fmt.Errorf("%s %s has a message of %d bytes, and the limit is %d; shorten it", object.Type, object.ID, object.Size, maxMessage)
	}
	raw := make([]byte, object.Size)
	_, err := io.ReadFull(content, raw)
	return raw, err
}

// firstID reads the id on the first line of a commit or tag, the only place
// where git looks for it.
func firstID(object git.Object, raw []byte, key string) (string, error) {
	line, _, _ := bytes.Cut(raw, []byte("\n"))
	id, ok := strings.CutPrefix(strings.ToLower(string(line)), key)
	if !ok || !git.IsID(id) {
		return "", fmt.Errorf("%s %s is malformed; check the repository with git fsck", object.Type, object.ID)
	}
	return id, nil
}

// parseCommit reads what a commit claims. It takes any bytes, as git does.
func parseCommit(raw []byte) (commit facts.Commit) {
	headers, message, _ := bytes.Cut(raw, []byte("\n\n"))
	for line := range bytes.Lines(headers) {
		switch key, value, _ := bytes.Cut(line, []byte(" ")); string(key) {
		case "author":
			if commit.Author == "" {
				commit.Author = label(value[:bytes.LastIndexByte(value, '>')+1])
			}
		case "gpgsig", "gpgsig-sha256":
			commit.Signed = true
		}
	}
	subject, _, _ := bytes.Cut(bytes.TrimSpace(message), []byte("\n"))
	commit.Subject, commit.Trailers = label(subject), trailers(message)
	return commit
}

// trailers reads the "Key: value" lines of a message's last paragraph, unless that is its subject.
func trailers(message []byte) (found []facts.Trailer) {
	var paragraph [][]byte
	for line := range bytes.Lines(bytes.TrimSpace(message)) {
		if len(bytes.TrimSpace(line)) == 0 {
			paragraph = [][]byte{}
		} else if paragraph != nil && len(paragraph) < maxTrailers {
			paragraph = append(paragraph, line)
		}
	}
	open := false
	for _, line := range paragraph {
		if open && (line[0] == ' ' || line[0] == '\t') {
			last := &found[len(found)-1]
			last.Value = label([]byte(last.Value + " " + label(line)))
			continue
		}
		key, value, ok := bytes.Cut(line, []byte(":"))
		name := strings.ToLower(strings.TrimRight(string(key), " \t"))
		if open = ok && name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""; open {
			found = append(found, facts.Trailer{Key: label([]byte(name)), Value: label(value)})
		}
	}
	return found
}

func label(raw []byte) string {
	raw = bytes.TrimSpace(raw)
	return strings.ToValidUTF8(string(raw[:min(len(raw), maxLabel)]), "\uFFFD")
}

// messageSecrets counts lines from the start of the message. A secret in a
// header has line 0.
func messageSecrets(raw []byte, matches []secrets.Match, where string) []facts.Secret {
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	skipped := bytes.Count(headers, []byte("\n")) + 2
	found := []facts.Secret{}
	for _, m := range secrets.Distinct(matches) {
		m.Line = max(0, m.Line-skipped)
		found = append(found, m.Fact(where))
	}
	return found
}

// A target is what a ref's value names once tags are followed.
type target struct {
	id, kind string
	outer    string         // the type of the value itself
	secrets  []facts.Secret // in the tags on the way
}

func (t target) commit() string {
	if t.kind != "commit" {
		return ""
	}
	return t.id
}

func (r *reader) peel(id string) (t target, err error) {
	for depth := 0; id != ""; depth++ {
		if depth > maxNesting {
			return target{}, fmt.Errorf("tags are nested more than %d deep; tag the commit itself", maxNesting)
		}
		object, err := r.stat(id)
		if err != nil {
			return target{}, err
		}
		if t.id, t.kind = object.ID, object.Type; depth == 0 {
			t.outer = object.Type
		}
		if object.Type != "tag" {
			break
		}
		err = r.objects.StreamEach([]string{id}, func(tag git.Object, content io.Reader) error {
			raw, err := readMessage(tag, content)
			if err == nil {
				t.secrets = append(t.secrets, messageSecrets(raw, secrets.Scanner{Known: r.Known}.Find(raw), "tag")...)
				id, err = firstID(tag, raw, "object ")
			}
			return err
		})
		if err != nil {
			return target{}, err
		}
	}
	return t, nil
}

// stat never returns fs.ErrNotExist, which a caller could take for an absent file.
func (r *reader) stat(name string) (git.Object, error) {
	object, err := r.objects.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return object, fmt.Errorf("the repository lacks object %q", name)
	}
	return object, err
}

func (r *reader) commitID(revision string) (string, error) {
	object, err := r.objects.Stat(revision + "^{commit}")
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no such commit: %q", revision)
	}
	return object.ID, err
}

// treesOf returns the tree of each commit or tree, and "" for "".
func (r *reader) treesOf(names []string) ([]string, error) {
	trees := make([]string, len(names))
	for i, name := range names {
		if name != "" && r.trees[name] == "" {
			tree, err := r.objects.Tree(name)
			if err != nil {
				return nil, err
			}
			r.trees[name] = tree.ID
		}
		trees[i] = r.trees[name]
	}
	return trees, nil
}
