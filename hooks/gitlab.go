package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
)

// gitlabDeployKey names the pusher's SSH key if it is not the user's own. GitLab
// tells a hook the same of a deploy key as of its author's own key, so its API is asked.
func gitlabDeployKey(ctx context.Context, env environment, settings config.Forge) (string, error) {
	id, byKey := strings.CutPrefix(env["GL_ID"], "key-")
	if !byKey {
		return "", nil
	} else if settings.URL == "" {
		return "", errors.New("set forge.url, so that GitLab can be asked")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	const perPage = 100
	for page := 1; ; page++ {
		var keys []struct{ ID json.Number }
		path := fmt.Sprintf("/users/%s/keys?per_page=%d&page=%d", url.PathEscape(env["GL_USERNAME"]), perPage, page)
		if err := askGitLab(ctx, settings, path, &keys); err != nil {
			return "", err
		}
		if slices.Contains(keys, struct{ ID json.Number }{json.Number(id)}) {
			return "", nil
		} else if len(keys) < perPage {
			return "deploy-key-" + id, nil
		}
	}
}

func askGitLab(ctx context.Context, settings config.Forge, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(settings.URL, "/")+"/api/v4"+path, nil)
	if err != nil {
		return errors.New("forge.url is not a URL")
	}
	if settings.TokenFile != "" {
		token, err := text.ReadFile(settings.TokenFile)
		if err != nil {
			return fmt.Errorf("cannot read forge.token_file: %w", err)
		}
		request.Header.Set("Private-Token", strings.TrimSpace(string(token)))
	}
	// A redirect could take the token elsewhere.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("cannot ask GitLab: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GitLab's API answers %d; check forge.url and forge.token_file", response.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(answer); err != nil {
		return fmt.Errorf("cannot read GitLab's answer: %w", err)
	}
	return nil
}
