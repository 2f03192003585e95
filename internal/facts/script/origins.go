package script

import (
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// An origin says where an unknown part of a word comes from. It is one of these,
// or a context as GitHub names it, such as "github.head_ref" or "secrets.npm_token".
const (
	fromDownload = "download " // and the host
	fromFile     = "file "     // and the name of the file
	fromBlob     = "blob"      // decoded from text in the script itself
	fromDecoder  = "decoder"   // decoded from something else
)

// Untrusted reports whether a context is or holds free text that an outsider can write.
func Untrusted(name string) bool {
	if match.Is(name, "github github.* github.? github.head_ref github.event") {
		return true
	}
	rest, ok := strings.CutPrefix(name, "github.event.")
	if !ok || match.Prefix(rest, "inputs. repository. organization.") {
		return false
	}
	return match.Suffix("."+rest, `.title .body .message .page_name .display_title .head_branch .head_ref .head.ref .head.label
		.author.name .author.email .committer.name .committer.email .title.from .body.from
		.head.repo.default_branch .head.repo.description .head.repo.homepage .head_repository.description
		.issue .pull_request .comment .review .discussion .head_commit .commits .workflow_run .head`)
}

// SecretName returns the secret that a context names, "*" if it can be any,
// and "" if it is none or the built-in token.
func SecretName(name string) string {
	context, secret, _ := strings.Cut(name, ".")
	switch {
	case context != "secrets" || match.Is(secret, "github_token gitea_token forgejo_token"):
		return ""
	case secret == "" || secret == "*" || secret == "?":
		return "*"
	}
	return strings.ToUpper(secret)
}

// DownloadedFrom returns the host of an origin that is a download.
func DownloadedFrom(origin string) (host string, ok bool) {
	source, ok := strings.CutPrefix(origin, fromDownload)
	host, _, _ = strings.Cut(source, Private)
	return host, ok
}
