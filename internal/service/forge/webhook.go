package forge

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"example.com/git-escrow/internal/git"
)

// WebhookRoute is where a service takes a forge's events. A webhook's name follows.
const WebhookRoute = "/forge/events/"

// WebhookName names the webhook of a repository and a secret, and gives away neither.
func WebhookName(repo, secret string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte("git-escrow/webhook/v1\n"+repo+"\n"+secret)))
}

// Signed reports whether an event comes from a holder of the secret.
func Signed(header http.Header, body []byte, secret string) bool {
	if token := header.Get("X-Gitlab-Token"); token != "" {
		return hmac.Equal([]byte(token), []byte(secret))
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	given := cmp.Or(header.Get("X-Hub-Signature-256"), header.Get("X-Gitea-Signature"), header.Get("X-Forgejo-Signature"), header.Get("X-Gitlab-Signature"))
	return hmac.Equal([]byte(strings.TrimPrefix(given, "sha256=")), []byte(hex.EncodeToString(mac.Sum(nil))))
}

// EventCommit returns the head that an event is about, or "" if it names none.
// Another check's status does not matter. All else is read from the API.
func EventCommit(body []byte) (commit string, matters bool) {
	type mergeRequest struct {
		SHA  string
		Last struct{ ID string } `json:"last_commit"`
	}
	var e struct {
		SHA, Context string
		PullRequest  struct{ Head struct{ SHA string } } `json:"pull_request"`
		MergeGroup   struct {
			SHA string `json:"head_sha"`
		} `json:"merge_group"`
		Object       mergeRequest `json:"object_attributes"`
		MergeRequest mergeRequest `json:"merge_request"`
	}
	_ = json.Unmarshal(body, &e) // what cannot be read names no commit
	if id := cmp.Or(e.PullRequest.Head.SHA, e.MergeGroup.SHA, e.MergeRequest.Last.ID, e.Object.Last.ID, e.Object.SHA, e.SHA); git.IsID(id) {
		commit = id
	}
	return commit, e.Context == "" || e.Context == CheckName
}
