package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadAs(t *testing.T, name, file string) (*Config, error) {
	t.Helper()
	home := HomeAt(t.TempDir())
	if err := os.WriteFile(filepath.Join(home.Config, name), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(home)
}

func TestAMistakeInTheSettingsIsNamed(t *testing.T) {
	for file, cause := range map[string]string{
		`protected_branches = "stable"`:              `:1: this setting takes a list`,
		"[limits]\npush_refs = \"5\"":                ":2: this setting takes a whole number",
		"[approval]\nself_approval = 'no'":           "takes true or false",
		"[network]\nallow_private = 'ci.example'":    "takes a list",
		"locked =\u00a0['secret']":                   "U+00A0 is not a plain space",
		"locked = [\u201csecret\u201d]":              "U+201C is not a plain space or quotation mark",
		"version = 1\rlocked = []\r":                 "line ends",
		`protected_branches = ["stable, next"]`:      "each name by itself",
		`protected_paths = ['infra\prod']`:           "has a backslash",
		`protected_paths = ['infra\*']`:              "has a backslash",
		"[lineage]\nhidden_files = ['config\\.env']": "has a backslash",
		"[forge]\nagents = ['bot-1, bot-2']":         "each by itself",
		"[forge]\nagents = ['@bot']":                 "leave out the @",
		"[approval.quorum]\n'!secret' = 1":           "cannot leave rules out",
	} {
		if _, err := loadAs(t, "config.toml", file); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want %q", file, err, cause)
		}
	}
	if _, err := loadAs(t, "config.toml.txt", ""); err == nil || !strings.Contains(err.Error(), "rename it") {
		t.Errorf("config.toml.txt: %v", err)
	}
}

func TestStraySpacesAndCapitalsLoosenNothing(t *testing.T) {
	c, err := loadAs(t, "config.toml", `protected_paths = ['app/\[id\]/']
[forge]
agents = ["{bot,ci}-*"]
[notices]
secret_file = "secret"
[approval.quorum]
" Secret " = 2
secret = 1
[[approval.approvers]]
name = "first "
identity = " first@example.com"
rules = ["New-Tag"]
[[approval.approvers]]
name = "second"
identity = "second@example.com"
`)
	if err != nil {
		t.Fatal(err)
	}
	if a := c.Approval.Approvers[0]; a.Name != "first" || a.Identity != "first@example.com" || a.Rules[0] != "new-tag" || c.Approval.Quorum["secret"] != 2 {
		t.Errorf("%+v", c.Approval)
	}
	if !filepath.IsAbs(c.Notices.SecretFile) {
		t.Errorf("the secret is looked for in %q", c.Notices.SecretFile)
	}
}
