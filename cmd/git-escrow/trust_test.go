package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"
	"github.com/sigstore/sigstore/pkg/signature/kms/fake"

	"example.com/git-escrow/testrepos"
)

// kmsPlugin is the program sigstore-kms-file. Its key's name is the path of a private key.
func kmsPlugin() {
	args, err := handler.GetPluginArgs(os.Args)
	var file []byte
	if err == nil {
		file, err = os.ReadFile(args.InitOptions.KeyResourceID)
	}
	var private any
	if err == nil {
		private, err = cryptoutils.UnmarshalPEMToPrivateKey(file, nil)
	}
	var key signature.SignerVerifier
	if err == nil {
		key, err = signature.LoadSignerVerifier(private, args.InitOptions.HashFunc)
	}
	if err != nil {
		_ = handler.WriteErrorResponse(os.Stdout, err)
		os.Exit(1)
	}
	kms, _ := fake.LoadSignerVerifier(context.Background(), args.InitOptions.HashFunc)
	_, _ = handler.Dispatch(os.Stdout, os.Stdin, args, kmsKey{key, unused{kms}})
}

// A kmsKey signs with its own key, and has the rest of a KMS's methods from a fake.
type kmsKey struct {
	signature.SignerVerifier
	unused
}

type unused struct{ *fake.SignerVerifier }

func TestAServiceGathersTheQuorumOfARelease(t *testing.T) {
	t.Parallel()
	origin, work := testrepos.NewProject(t, t.TempDir())
	service, keys := newInstallation(t, t.TempDir()), t.TempDir()
	settings := "[approval.quorum]\n\"*\" = 2\n"
	for name, scope := range map[string]string{"ann": "", "bob": "", "cat": `rules = ["new-tag"]`} {
		exitsWith(t, 0, exec.Command("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", filepath.Join(keys, name)))
		public, err := os.ReadFile(filepath.Join(keys, name+".pub"))
		must(t, err)
		settings += fmt.Sprintf("[[approval.approvers]]\nname = %q\nkey = %q\n%s\n", name, public, scope)
	}
	must(t, os.MkdirAll(service.state, 0o700))
	must(t, os.WriteFile(filepath.Join(service.state, "config.toml"), []byte(settings), 0o600))
	trust := filepath.Join(keys, "trust.toml")
	must(t, os.WriteFile(trust, []byte(service.exits(t, 0, "/", "key", "--trust")), 0o600))
	url := "http://" + service.serve(t)

	work.Commit("Tag the release as latest", testrepos.Risky())
	work.Git("tag", "--annotate", "--message", "Second", "v2")
	work.Git("push", "--quiet", "--tags", "origin", "main")
	laptop := newInstallation(t, t.TempDir())
	review := func(status int, name string) string {
		t.Helper()
		return laptop.exits(t, status, work.Dir, "attest", "--yes", "--server", url, "--key", filepath.Join(keys, name), "--tag", "v2", "v2~..v2")
	}
	verify := func(status int) string {
		t.Helper()
		return laptop.exits(t, status, work.Dir, "verify", "--trust", trust, "--tag", "v2", "v2~..v2")
	}
	wantSaid(t, review(1, "cat"), "an approver of every rule")
	wantSaid(t, review(exitHeld, "ann"), testrepos.ReleaseWorkflow, "and this one has ann")
	review(exitHeld, "ann")
	verify(exitDenied)

	// What the service has attested outlasts a push that fails.
	hook := filepath.Join(origin.Dir, "hooks", "pre-receive")
	must(t, os.MkdirAll(filepath.Dir(hook), 0o700))
	must(t, os.WriteFile(hook, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	wantSaid(t, review(1, "bob"), "cannot publish")
	must(t, os.Remove(hook))
	review(0, "bob")
	wantSaid(t, verify(0), `with each guarded change attested, and the tag "v2", signed by ann and bob`)
}
