package identity

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"example.com/git-escrow/internal/text"
)

// Own returns the token with which this job or container joins a service: the one in
// file, else the one in ESCROW_TOKEN, else one that GitHub Actions issues for the audience.
func Own(ctx context.Context, file, audience string) (string, error) {
	token := os.Getenv("ESCROW_TOKEN")
	switch asked, err := url.Parse(os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL")); {
	case file != "":
		content, err := text.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("cannot read the token: %w", err)
		}
		token = string(content)
	case token == "" && err == nil && asked.Host != "":
		query := asked.Query()
		query.Set("audience", audience)
		asked.RawQuery = query.Encode()
		var issued struct{ Value string }
		if err := getJSON(ctx, asked.String(), os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"), &issued); err != nil {
			return "", fmt.Errorf("cannot get the job's identity token: %w", err)
		}
		token = issued.Value
	}
	switch words := strings.Fields(token); len(words) {
	case 0:
		return "", errors.New("there is no token; set ESCROW_TOKEN, give --token-file, or in GitHub Actions give the job \"id-token: write\"")
	case 1:
		return words[0], nil
	}
	return "", errors.New("the token has spaces or several lines; give it alone")
}
