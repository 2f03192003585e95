package notice

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/text"
)

type body struct {
	Text    string          `json:"text"`
	Version int             `json:"version"`
	Event   string          `json:"event"`
	Action  display.Summary `json:"action"`
}

// pauses come before each try.
var pauses = []time.Duration{0, time.Second, 15 * time.Second}

func (n *Notice) post(ctx context.Context, settings config.Notices, key attest.Signer) error {
	// In a code block, a chat shows an agent's words and does not link or mention.
	block := strings.ReplaceAll(markup.Replace(strings.Join(n.Lines, "\n")), "`", "'")
	content, err := json.Marshal(body{Text: n.Title + "\n```\n" + block + "\n```\n" + n.Link, Version: Version, Event: string(n.Action.State), Action: n.Action})
	if err != nil {
		return err
	}
	header, err := signedHeader(content, settings, key)
	if err != nil {
		return err
	}
	for _, pause := range pauses {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(err, context.Cause(ctx))
		}
		if err = postOnce(ctx, settings.Webhook, header, content); err == nil {
			break
		}
	}
	return err
}

// signedHeader follows the Standard Webhooks specification.
func signedHeader(content []byte, settings config.Notices, key attest.Signer) (http.Header, error) {
	id, now := "escrow_"+rand.Text(), strconv.FormatInt(time.Now().Unix(), 10)
	signed := append([]byte(id+"."+now+"."), content...)
	signature, err := key.Sign(signed)
	if err != nil {
		return nil, err
	}
	signatures := "v1a," + base64.StdEncoding.EncodeToString(signature)
	if settings.SecretFile != "" {
		secret, err := readSecret(settings.SecretFile)
		if err != nil {
			return nil, err
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write(signed)
		signatures = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)) + " " + signatures
	}
	return http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {signatures}}, nil
}

func readSecret(path string) ([]byte, error) {
	file, err := text.ReadFile(path)
	secret := bytes.TrimSpace(file)
	if encoded, ok := bytes.CutPrefix(secret, []byte("whsec_")); ok {
		secret, err = base64.StdEncoding.AppendDecode(nil, encoded)
	}
	if err == nil && len(secret) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read notices.secret_file: %w", err)
	}
	return secret, nil
}

func postOnce(ctx context.Context, address string, header http.Header, content []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(content))
	if err != nil {
		return errors.New("notices.webhook is not a URL")
	}
	request.Header = header.Clone()
	client := &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(request)
	if err != nil {
		var failed *url.Error
		if errors.As(err, &failed) {
			err = failed.Err // the URL is often a secret
		}
		return fmt.Errorf("cannot reach the webhook: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered with status %d", reply.StatusCode)
	}
	return nil
}
