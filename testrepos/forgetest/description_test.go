package forgetest

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestWhatDepartsFromGitHubsDescriptionIsNoticed(t *testing.T) {
	if os.Getenv(DescriptionVariable) == "" {
		t.Skipf("%s does not name GitHub's description", DescriptionVariable)
	}
	d, err := githubDescription()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ path, body, answer, want string }{
		{"statuses/1", `{"state": "pending"}`, `{"id": 1}`, ""},
		{"verdicts/1", `{"state": "pending"}`, `{}`, "no such route"},
		{"statuses/1?force=1", `{"state": "pending"}`, `{}`, "takes no force"},
		{"statuses/1", `{"state": "failed"}`, `{}`, `cannot be "failed"`},
		{"statuses/1", `{}`, `{}`, "lacks state"},
		{"statuses/1", `{"state": "pending", "context": 1}`, `{}`, "and not string"},
		{"statuses/1", `{"state": "pending"}`, `{"status": "pending"}`, "answer has no field status"},
	} {
		answer := httptest.NewRecorder()
		answer.Body.WriteString(c.answer)
		err := d.check(httptest.NewRequest("POST", "/repos/team/app/"+c.path, nil), []byte(c.body), answer)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}
