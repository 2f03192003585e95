package config

import (
	"os"
	"strings"
	"testing"
)

func TestAnIdentityIsBoundToAnID(t *testing.T) {
	const good = "[[serve.identities]]\nagent = 'ci'\nkind = 'github'\naudience = 'https://escrow.example'\nclaims = {repository_id = 42}\nrepos = ['team/*']\n"
	for _, c := range []struct{ old, written, want string }{
		{"", "", ""},
		{"repository_id = 42", "repository = 'acme/lantern'", "claims needs repository_id or repository_owner_id"},
		{"42", "''", "needs one value"},
		{"42", "[1, 2]", "needs one value"},
		{"'github'", "'gitlab'", "claims needs project_id or namespace_id"},
		{"'github'", "'jenkins'", "one of github, gitlab, kubernetes"},
		{"'https://escrow.example'", "''", "audience is missing"},
		{"kind", "issuer = 'http://issuer.example'\nkind", "https://"},
		{"team/*", "team/[", "repos needs"},
		{"kind", "profile = 'claude'\nkind", "needs outbox"},
	} {
		home := HomeAt(t.TempDir())
		if err := os.WriteFile(home.File(), []byte(strings.Replace(good, c.old, c.written, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(home); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s, want %q, got %v", c.written, c.want, err)
		}
	}
}
