package registry

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/outbox/proxy"
)

func TestMirrorsComeFromTheUsersSettingsWithoutTheirLogins(t *testing.T) {
	for name, saved := range map[string]func(string) string{
		"clean":   func(s string) string { return s },
		"Windows": func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
	} {
		home := t.TempDir()
		for file, content := range map[string]string{
			".npmrc":               "; mine\n@acme:registry=https://scoped.test\nregistry = \"https://npm.test/\"\n//npm.test/:_authToken=made-up\n",
			".config/pip/pip.conf": "[global]\nindex_url: https://dev:made-up@pip.test/simple\nextra-index-url =\n  https://one.test/\n  https://two.test/\n",
			".config/go/env":       "GOPROXY=https://dev:made-up@go.test|direct\n",
			".cargo/config.toml":   "[source.mirror]\nregistry = 'sparse+https://cargo.test:8443/index/'\n",
		} {
			file = filepath.Join(home, file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(saved(content)), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		found := FindMirrors(proxy.Environment{"HOME=" + home})
		for host := range strings.FieldsSeq("scoped.test npm.test pip.test one.test two.test go.test cargo.test:8443") {
			if !strings.Contains(fmt.Sprint(found.Places), "https://"+host) {
				t.Errorf("%s: %s is not among %v", name, host, found.Places)
			}
		}
		if !slices.Contains(found.Env, "GOPROXY=https://go.test|direct") || strings.Contains(fmt.Sprint(found.Env), "made-up") {
			t.Errorf("%s: the variables are %q", name, found.Env)
		}
	}
}
