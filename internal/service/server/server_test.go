package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/shadowremote"
	"example.com/git-escrow/testrepos"
)

// A service is a running server in front of one real remote, called team/lantern.
type service struct {
	*testing.T
	b            *boundary.Boundary
	server       *Server
	origin, work *testrepos.Repo
	address      string
	stop         func() string // returns the log
}

var check = testrepos.Must

func start(t *testing.T, endpoint Endpoint, mount func(*Server), settings ...string) *service {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	s := &service{T: t}
	s.origin, s.work = testrepos.NewProject(t, t.TempDir())
	home := config.HomeAt(t.TempDir())
	err := os.WriteFile(home.File(), []byte(strings.Join(settings, "\n")), 0o600)
	check(t, err)
	s.b, err = boundary.Open(t.Context(), home)
	check(t, err)
	t.Cleanup(func() { s.b.Close() })
	s.add("team/lantern")

	var log bytes.Buffer
	server := New(s.b, shadowremote.DoorOf(s.b), slog.New(slog.NewJSONHandler(&log, nil)))
	if s.server = server; mount != nil {
		mount(server)
	}
	endpoint.Address = testrepos.FreeAddress(t) // nothing else answers there once it has stopped
	listener, err := endpoint.Listen()
	check(t, err)
	s.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(ctx, listener) }()
	s.stop = sync.OnceValue(func() string {
		if cancel(); <-ended != nil {
			t.Error("the server did not end cleanly")
		}
		return log.String()
	})
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *service) add(name string) {
	repo, err := NewRepo(name, s.origin.Dir, "", "")
	check(s.T, err)
	check(s.T, AddRepo(s.Context(), s.b.Store(), repo, "admin"))
}

func (s *service) token(agent string, ttl time.Duration, repos ...string) string {
	secret, _, err := AddToken(s.Context(), s.b.Store(), Access{Agent: agent, Repos: repos}, ttl, "admin")
	check(s.T, err)
	return secret
}

func (s *service) url(agent, token string) string {
	return "http://" + agent + ":" + token + "@" + s.address + "/team/lantern.git"
}

// expect lists the remote's refs at url, and checks what git prints.
func (s *service) expect(url string, works bool, want string) {
	s.Helper()
	if said, ok := s.work.Try("ls-remote", url); ok != works || !strings.Contains(said, want) {
		s.Errorf("want success %v and %q, got %v and:\n%s", works, want, ok, said)
	}
}

func TestATokenOpensOnlyItsRepositories(t *testing.T) {
	s := start(t, Endpoint{}, nil)
	s.add("other")
	token := s.token("bot", time.Hour, "Team/Lantern.git")
	url := s.url("bot", token)
	s.expect(url, true, "refs/heads/main")
	s.expect(strings.TrimSuffix(url, ".git"), true, "refs/heads/main")
	s.expect(s.url("bot", "wrong"), false, "not this agent's token")
	s.expect(s.url("admin", token), false, "not this agent's token")
	s.expect(s.url("bot", hashOf(token)), false, "not this agent's token")
	s.expect(s.url("bot", s.token("bot", 0, "other")), false, "this token is for other")
	s.expect(strings.Replace(url, "team/lantern", "unknown", 1), false, "this token is for team/lantern")
	s.expect(s.url("bot", s.token("bot", time.Nanosecond, "team/lantern")), false, "expired")

	s.work.Git("push", url, "main:topic")
	records, err := s.b.Ledger().Records(t.Context(), ledger.Filter{})
	check(t, err)
	if len(records) != 1 || records[0].Actor.Name != "bot" || !records[0].Actor.Agent {
		t.Errorf("the push is on record as %+v", records)
	}

	log := s.stop()
	if !strings.Contains(log, `"state":"released","agent":"bot"`) || strings.Contains(log, token) {
		t.Errorf("the log lacks the agent, or has its token:\n%s", log)
	}
	check(t, filepath.WalkDir(s.b.Home().State, func(path string, _ os.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(token)) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
}

func TestLFSWithAToken(t *testing.T) {
	testrepos.Need(t, "git-lfs")
	s := start(t, Endpoint{}, nil)
	url := s.url("bot", s.token("bot", 0, "team/lantern"))
	s.work.Env = append(s.work.Env, "HOME="+t.TempDir())
	s.work.Git("lfs", "install")
	s.work.Git("lfs", "track", "*.bin")
	s.work.Git("add", ".gitattributes")
	s.work.Git("commit", "--message", "Keep models in Git LFS")
	s.work.Git("push", "origin", "main")
	s.work.Git("remote", "set-url", "origin", url)
	s.work.Commit("Add a model", testrepos.Files{"model.bin": "weights\n"})
	s.work.Git("push", "origin", "main:topic")
	clone := s.work.Clone(url, t.TempDir(), "--branch=topic")
	if got, err := os.ReadFile(filepath.Join(clone.Dir, "model.bin")); string(got) != "weights\n" {
		t.Errorf("the clone has %q, %v", got, err)
	}
}

func TestAccessEndsAtOnce(t *testing.T) {
	s := start(t, Endpoint{}, nil)
	l := s.b.Store()
	s.add("other")
	revoked, dismissed := s.url("one", s.token("one", 0, "team/lantern")), s.url("two", s.token("two", 0, "team/lantern"))
	outlived := s.url("three", s.token("three", 0, "team/lantern", "other"))

	_, err := RevokeTokens(t.Context(), l, "one", "admin")
	check(t, err)
	s.expect(revoked, false, "not this agent's token")

	check(t, s.b.Revoke(t.Context(), ledger.AnAgent, "two", "admin"))
	s.expect(dismissed, false, "revoked")

	s.expect(outlived, true, "refs/heads/main")
	check(t, RemoveRepo(t.Context(), l, "team/lantern", "admin"))
	s.add("team/lantern")
	s.expect(outlived, false, "this token is for other")
}

func TestANewerStoredFormatIsRefused(t *testing.T) {
	s := start(t, Endpoint{}, nil)
	url := s.url("bot", s.token("bot", 0, "team/lantern"))
	check(t, s.b.Store().Put(t.Context(), repoBucket, "team/lantern", Repo{Version: version + 1, Name: "team/lantern"}))
	s.expect(url, false, "its log says why")
	if log := s.stop(); !strings.Contains(log, "upgrade it") {
		t.Errorf("the log does not say why:\n%s", log)
	}
}

func TestTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // it has a certificate for 127.0.0.1
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	check(t, err)
	endpoint := Endpoint{TLSCert: filepath.Join(t.TempDir(), "cert.pem"), TLSKey: filepath.Join(t.TempDir(), "key.pem")}
	trusted := filepath.Join(t.TempDir(), "trusted.pem")
	for _, file := range []string{endpoint.TLSCert, trusted} {
		check(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	}
	check(t, os.WriteFile(endpoint.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	s := start(t, endpoint, nil)
	s.work.Git("config", "http.sslCAInfo", trusted)
	url := strings.Replace(s.url("bot", s.token("bot", 0, "team/lantern")), "http:", "https:", 1)
	s.work.Git("push", url, "main:topic")

	check(t, os.WriteFile(endpoint.TLSCert, []byte("half written"), 0o600))
	s.expect(url, true, "refs/heads/topic")
}

func TestStoppingLetsAPushFinish(t *testing.T) {
	stopping := make(chan struct{})
	s := start(t, Endpoint{}, func(server *Server) {
		server.Go("watch", func(ctx context.Context) error {
			<-ctx.Done()
			close(stopping)
			return nil
		})
	})
	s.origin.Write(testrepos.Files{"hooks/pre-receive": "#!/bin/sh\ntouch started\nuntil test -e proceed; do sleep 0.1; done\n"})
	url := s.url("bot", s.token("bot", 0, "team/lantern"))
	var work sync.WaitGroup
	work.Go(func() {
		if said, ok := s.work.Try("push", url, "main:topic"); !ok {
			t.Errorf("the push failed:\n%s", said)
		}
	})
	for _, err := os.Stat(filepath.Join(s.origin.Dir, "started")); err != nil && !t.Failed(); _, err = os.Stat(filepath.Join(s.origin.Dir, "started")) {
		time.Sleep(20 * time.Millisecond)
	}
	work.Go(func() { s.stop() })
	<-stopping
	s.origin.Write(testrepos.Files{"proceed": ""})
	work.Wait()
	s.expect(url, false, "unable to access")
}

func TestMountedRoutesAndJobs(t *testing.T) {
	runs := make(chan struct{}, 2)
	s := start(t, Endpoint{}, func(server *Server) {
		server.Handle("GET /page", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "a page") }))
		server.Every("failing", time.Millisecond, func(ctx context.Context) error {
			select {
			case runs <- struct{}{}:
			case <-ctx.Done():
			}
			return io.ErrNoProgress
		})
	})
	<-runs
	<-runs
	for path, want := range map[string]string{"/page": "a page", "/healthz": "ok\n"} {
		reply, err := http.Get("http://" + s.address + path)
		check(t, err)
		got, _ := io.ReadAll(reply.Body)
		if reply.Body.Close(); string(got) != want {
			t.Errorf("%s gave %q", path, got)
		}
	}
	if log := s.stop(); !strings.Contains(log, `"job":"failing"`) {
		t.Errorf("the log lacks the job's error:\n%s", log)
	}
}
