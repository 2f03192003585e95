package task

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/text"
)

// A signer signs a task's commits outside the sandbox, with the program and key
// that the user's git would use.
type signer struct {
	settings gitSettings
	dir      string // where a relative path to a key starts
}

func (s signer) enabled() bool { return s.settings.on("commit.gpgsign") }

// signOutside makes git ask escrow for its signatures. Git takes any kind of
// signature from the OpenPGP program, so one serves all.
var signOutside = git.Setting{Key: "gpg.program", Value: signProgram}

// sign returns the signature of a commit object, and refuses anything else: the
// same key signs tags, mail and files.
func (s signer) sign(ctx context.Context, object []byte) ([]byte, error) {
	if !s.enabled() && cmp.Or(s.settings.get("user.signingkey"), s.settings.get("gpg.ssh.defaultkeycommand")) == "" {
		return nil, errors.New("commits are not signed in this checkout; to allow it, run outside: git config user.signingKey KEY")
	}
	const id = `[0-9a-f]{40}(?:[0-9a-f]{24})?`
	commit := regexp.MustCompile(`^tree ` + id + `\n(?:parent ` + id + `\n)*author .*<.*> \d+ [+-]\d{4}\ncommitter .*<(.*)> \d+ [+-]\d{4}\n(?:(?:encoding|mergetag) .*\n(?: .*\n)*)*\n`)
	match := commit.FindSubmatch(object)
	if match == nil || bytes.IndexByte(object, 0) >= 0 {
		return nil, errors.New("escrow signs commits and nothing else; leave a tag unsigned, or have a person sign it")
	}
	if email := s.email(); email != "" && !strings.EqualFold(email, string(match[1])) {
		return nil, fmt.Errorf("escrow signs only commits whose committer is %q; use --no-gpg-sign for others", email)
	}
	return s.signPayload(ctx, object)
}

func (s signer) email() string {
	return cmp.Or(os.Getenv("GIT_COMMITTER_EMAIL"), s.settings.get("committer.email"), s.settings.get("user.email"), os.Getenv("EMAIL"))
}

func (s signer) signPayload(ctx context.Context, object []byte) ([]byte, error) {
	key, email := s.settings.get("user.signingkey"), s.email()
	program := s.settings.get("gpg.x509.program")
	switch s.settings.get("gpg.format") {
	case "ssh":
		return s.signWithSSH(ctx, key, object)
	case "x509":
		program = cmp.Or(program, "gpgsm")
	default:
		program = cmp.Or(s.settings.get("gpg.openpgp.program"), s.settings.get("gpg.program"), "gpg")
	}
	if key == "" && email == "" {
		return nil, errors.New("there is no key to sign with; set user.signingKey outside the task")
	}
	return s.run(ctx, object, program, "--status-fd=2", "-bsau", cmp.Or(key, "<"+email+">"))
}

func (s signer) signWithSSH(ctx context.Context, key string, object []byte) ([]byte, error) {
	if command := s.settings.get("gpg.ssh.defaultkeycommand"); key == "" && command != "" {
		keys, err := s.run(ctx, nil, "sh", "-c", command)
		if err != nil {
			return nil, err
		}
		key, _, _ = strings.Cut(string(keys), "\n")
	}
	if key == "" {
		return nil, errors.New("there is no key to sign with; set user.signingKey outside the task")
	}
	// Other programs than ssh-keygen expect files, as git passes them.
	dir, err := os.MkdirTemp("", "git-escrow-sign-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	payload, keyFile := filepath.Join(dir, "commit"), config.ExpandHome(key)
	if public, literal := strings.CutPrefix(key, "key::"); literal || strings.HasPrefix(key, "ssh-") {
		keyFile = filepath.Join(dir, "key.pub")
		err = os.WriteFile(keyFile, []byte(public+"\n"), 0o600)
	}
	if err := errors.Join(err, os.WriteFile(payload, object, 0o600)); err != nil {
		return nil, err
	}
	if _, err := s.run(ctx, nil, cmp.Or(s.settings.get("gpg.ssh.program"), "ssh-keygen"), "-Y", "sign", "-n", "git", "-f", keyFile, payload); err != nil {
		return nil, err
	}
	return os.ReadFile(payload + ".sig")
}

func (s signer) run(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	var said bytes.Buffer
	cmd := child.Command(ctx, config.ExpandHome(program), args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.dir, bytes.NewReader(input), &said
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(said.String()), "\n")
		return nil, fmt.Errorf("%s could not sign outside the sandbox (%w): %s", program, err, text.Line(lines[len(lines)-1]))
	}
	return out, nil
}
