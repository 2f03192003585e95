package forgeapi

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/git-escrow/internal/config"
)

// This dials nothing.
func TestARemoteNamesItsForgesAPI(t *testing.T) {
	remotes := ParseRemotes([]Remote{{Name: "mirror", URL: "git@gitlab.com:acme/widget.git"}, {Name: "fork", URL: "git@github.com:dev/widget.git"}})
	for api, want := range map[string]bool{"https://api.github.com": true, "https://gitlab.com": false, "https://api.github.com.test": false} {
		if place, _ := config.ParsePlace(api); len(remotes[1:].At(place)) > 0 != want {
			t.Errorf("%s: want %v", api, want)
		}
	}
	if env := remotes.GHEnv(); !slices.Contains(env, "GH_REPO=github.com/dev/widget") {
		t.Errorf("gh gets %q", env)
	}
}

func TestMaskingTouchesOnlyTheFieldsValue(t *testing.T) {
	for given, want := range map[string]string{
		`{"a":"x\\","runners_token":"a\\\"b\\","b":"c"}`:            `{"a":"x\\","runners_token":"********","b":"c"}`,
		`{"runners_token":null,"a":"b"}`:                            "",
		`{"a":"runners_token","b":["runners_token","c"]}`:           "",
		`{"a":"{\"runners_token\":\"b\"}","runners_token_age":"c"}`: "",
	} {
		if want == "" {
			want = given
		}
		if got, _ := io.ReadAll(&fieldMasker{source: iotest.OneByteReader(strings.NewReader(given))}); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
