package lineage

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
)

const (
	mostPlaces      = 50_000 // hosts; and as many URLs
	mostURLsPerHost = 10
	longestURL      = 2000
)

// mentions remembers where the task first met each host and URL. Places are
// kept as hashes, because a URL in fetched text may itself be a secret.
type mentions struct {
	Sources []string       `json:"sources"`
	Hosts   map[string]int `json:"hosts"` // an index into Sources, or ownIdea
	urls    map[string]int // the same; too many to keep for a resumed task
}

// ownIdea marks a place that the task went to before any text named it.
const ownIdea = -1

func placeKey(place string) string {
	sum := sha256.Sum256([]byte(place))
	return hex.EncodeToString(sum[:8])
}

func meet(places map[string]int, place string, source func() int) {
	key := placeKey(place)
	if _, met := places[key]; !met && len(places) < mostPlaces {
		places[key] = source()
	}
}

// NoteRequest notes that the task addresses a place. It returns the fetched URL in
// whose text the task first met that place or its host, if there is one.
func (t *Tracker) NoteRequest(place config.Place) (learnedFrom string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.memory
	source, met := m.urls[placeKey(place.Authority()+place.Path)]
	if !met {
		source, met = m.Hosts[placeKey(place.Authority())]
	}
	meet(m.Hosts, place.Authority(), func() int { return ownIdea })
	meet(m.urls, place.Authority()+place.Path, func() int {
		if met {
			return source
		}
		return ownIdea
	})
	if !met || source < 0 || source >= len(m.Sources) {
		return ""
	}
	return m.Sources[source]
}

// A Fetch is one reply on its way into the task.
type Fetch struct {
	tracker *Tracker
	host    string
	source  string
	tail    []byte // the last unfinished lines, for what spans two pieces
	public  bool   // of those lines
}

// Fetch labels the task untrusted. Source is the URL as people may see it:
// with no query and no secret.
func (t *Tracker) Fetch(host, source string) *Fetch {
	t.mu.Lock()
	defer t.mu.Unlock()
	fromHost := 0
	for _, e := range t.events {
		if e.Kind == facts.EventFetch && strings.Contains(string(e.Source)+"/", "//"+host+"/") {
			fromHost++
		}
	}
	if fromHost < mostURLsPerHost {
		t.record(facts.EventFetch, source, facts.LabelUntrusted)
	}
	return &Fetch{tracker: t, host: host, source: source}
}

// See looks through the next piece of a reply for places, and for secrets
// unless the reply is public. Call it before the task gets that piece.
func (f *Fetch) See(piece []byte, public bool) {
	if public != f.public {
		f.tail, f.public = nil, public
	}
	content := append(f.tail, piece...)
	var values []string
	if !public {
		for _, reading := range readings(content) {
			values = append(values, secretsIn(reading)...)
		}
	}
	places := placesIn(content)
	f.tail = bytes.Clone(content[max(0, len(content)-4096):])

	t := f.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(values) > 0 {
		t.learn(f.host, values)
		t.record(facts.EventReply, f.source, facts.LabelSecret)
	}
	for _, place := range places {
		meet(t.memory.Hosts, place.Authority(), f.index)
		if place.Path != "" {
			meet(t.memory.urls, place.Authority()+place.Path, f.index)
		}
	}
}

func (f *Fetch) index() int {
	m := &f.tracker.memory
	if n := len(m.Sources); n == 0 || m.Sources[n-1] != f.source {
		m.Sources = append(m.Sources, f.source)
	}
	return len(m.Sources) - 1
}

// secretsIn returns the secrets in a reply. A mere guess counts only if it is
// named as one, since APIs are full of page tokens and cache keys.
func secretsIn(content []byte) (values []string) {
	for _, m := range (secrets.Scanner{}).Find(content) {
		name := strings.ToLower(string(content[max(0, m.Start-24):m.Start]))
		if !m.Weak || slices.ContainsFunc([]string{"secret", "password", "access_token", "accesstoken", "refresh_token", "api_key", "apikey"},
			func(word string) bool { return strings.Contains(name, word) }) {
			values = append(values, m.Value)
		}
	}
	return values
}

// placesIn finds the HTTP URLs in prose, markup or JSON.
func placesIn(content []byte) (places []config.Place) {
	content = bytes.ReplaceAll(content, []byte(`\/`), []byte("/"))
	for {
		start := bytes.Index(content, []byte("://"))
		if start < 0 {
			return places
		}
		scheme := "http"
		if start > 0 && content[start-1] == 's' {
			scheme = "https"
		}
		content = content[start+len("://"):]
		rest := content[:min(len(content), longestURL)]
		if end := bytes.IndexAny(rest, " \t\r\n\"'`<>()\\|?#"); end >= 0 {
			rest = rest[:end]
		}
		if u, err := url.Parse(scheme + "://" + string(bytes.TrimRight(rest, ".,;:!*"))); err == nil && u.Host != "" {
			places = append(places, config.PlaceOf(u))
		}
	}
}
