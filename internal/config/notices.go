package config

import (
	"errors"
	"net/url"
)

// Notices says who hears when something is held or decided.
type Notices struct {
	Webhook    string `toml:"webhook" doc:"An HTTP or HTTPS URL that gets a signed JSON message, in a form that Slack-style receivers accept."`
	SecretFile string `toml:"secret_file" doc:"A file with a secret that the receiver shares, relative to the settings. Messages then also carry an HMAC."`
	Desktop    bool   `toml:"desktop" doc:"Whether a hold shows a desktop notice, where one can be sent."`
}

func (n Notices) check() error {
	if u, err := url.Parse(n.Webhook); n.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("notices.webhook is not an HTTP or HTTPS URL") // the URL is often a secret
	}
	return nil
}
