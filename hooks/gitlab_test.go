package hooks

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

func TestGitLabIsAskedWhoseKeyPushes(t *testing.T) {
	token, tokenFile := rand.Text(), filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("\ufeff"+token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The user dev has the keys 1 to 150.
	gitlab := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v4/users/dev/keys" || r.Header.Get("Private-Token") != token {
			http.NotFound(w, r)
			return
		}
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("per_page"))
		keys := []map[string]int{}
		for id := (page-1)*size + 1; id <= min(page*size, 150); id++ {
			keys = append(keys, map[string]int{"id": id})
		}
		_ = json.NewEncoder(w).Encode(keys)
	}))
	defer gitlab.Close()
	f, _ := forgeNamed("gitlab")
	asking := config.Forge{URL: gitlab.URL + "/", TokenFile: tokenFile}
	for _, test := range []struct {
		id       string
		settings config.Forge
		want     facts.Actor
		doubt    string
	}{
		{"key-4", asking, facts.Actor{Name: "dev"}, ""},
		{"key-140", asking, facts.Actor{Name: "dev"}, ""},
		{"key-151", asking, facts.Actor{Name: "deploy-key-151", Agent: true}, ""},
		{"key-4", config.Forge{URL: gitlab.URL}, facts.Actor{Name: "dev", Agent: true}, "forge.token_file"},
		{"key-4", config.Forge{}, facts.Actor{Name: "dev", Agent: true}, "forge.url"},
	} {
		got, doubt := f.actor(t.Context(), environment{"GL_USERNAME": "dev", "GL_ID": test.id}, 0, test.settings)
		if got != test.want || (doubt == nil) != (test.doubt == "") || !strings.Contains(fmt.Sprint(doubt), test.doubt) {
			t.Errorf("%s with %+v: %+v (%v), want %+v", test.id, test.settings, got, doubt, test.want)
		}
	}
}
