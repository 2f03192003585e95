package disclosure

import (
	"io"
	"iter"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strings"

	"example.com/git-escrow/internal/text"
)

const (
	longestLink = 8 << 10
	linkScan    = 16 << 20 // of each reply
	wordScan    = 1 << 20
)

// A Source says where a reply comes from, and so what it can teach.
type Source struct {
	URL *url.URL
	// Stranger means that the request was counted, so nothing in the reply is the task's own uncounted text.
	Stranger bool
	// Registry means that a redirect leads to the registry's own storage.
	Registry bool
	// Asked is the text of a request that was not counted, and Carried the size of
	// its query and body. The host may echo them as a link to a stranger.
	Asked   string
	Carried int
	// Written means that the task may have put text of its own on the host.
	Written bool
	// Free reports whether links to a host are not worth remembering.
	Free func(host string) bool
}

// A reply learns from a body as it is read.
type reply struct {
	Source
	meter *Meter
	body  io.Reader
	own   string // the host
	kind  string
	size  int
	tail  string // the last unfinished line
}

// Learn takes in a reply's headers, and returns its body. What is read from that
// is known before the reader has it.
func (m *Meter) Learn(from Source, header http.Header, body io.Reader) io.Reader {
	r := &reply{Source: from, meter: m, body: body, own: LinkOf(from.URL).Host}
	r.kind, _, _ = mime.ParseMediaType(header.Get("Content-Type"))
	r.Asked = strings.ToLower(from.Asked)
	m.mu.Lock()
	defer m.mu.Unlock()
	if to, err := from.URL.Parse(header.Get("Location")); err == nil && header.Get("Location") != "" {
		if link := LinkOf(to); r.Registry && !r.echoes(link) && len(m.known.redirects) < mostKnown/16 {
			m.known.redirects[link] = r.extra(link)
		} else if !r.echoes(link) {
			m.known.addLink(link, r.extra(link))
		}
	}
	for _, value := range header["Link"] {
		r.addLinks(value)
	}
	for _, name := range []string{"Etag", "Last-Modified", "Set-Cookie", "Www-Authenticate"} {
		if value := strings.Join(header[name], " "); r.Stranger && value != "" {
			m.known.addWords(r.own, value)
			r.addLinks(value)
		}
	}
	return r
}

// echoes reports whether the task itself named the other host that a link leads to.
func (r *reply) echoes(l Link) bool {
	name, _, _ := strings.Cut(l.Host, ":")
	return !r.Stranger && l.Host != r.own && strings.Contains(r.Asked, name)
}

// extra is how much of a link could be the request's own text in disguise.
func (r *reply) extra(l Link) bits {
	if r.Stranger || l.Host == r.own {
		return 0
	}
	return bits(r.Carried * byteBits)
}

func (r *reply) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	isGit := strings.HasPrefix(r.kind, "application/x-git-upload-pack-")
	if r.size == 0 && !isGit && text.IsBinary(p[:min(n, 1024)]) {
		r.size = linkScan
	}
	if n == 0 || r.size >= linkScan {
		return n, err
	}
	text, known := r.tail+string(p[:n]), r.meter.known
	r.tail = text[max(strings.LastIndexByte(text, '\n')+1, len(text)-longestLink):]
	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	switch {
	case isGit && r.Stranger:
		known.addRefs(r.own, text)
	case r.Registry && strings.HasSuffix(r.URL.Path, ".mod"):
		for link := range modulesIn(text) {
			known.addLink(link, 0)
		}
	case !isGit:
		r.addLinks(text)
	}
	if r.Stranger && r.size < wordScan && r.kind != "application/x-git-upload-pack-result" {
		known.addWords(r.own, text)
	}
	r.size += n
	return n, err
}

func (r *reply) addLinks(text string) {
	var base *url.URL
	if r.Stranger {
		base = r.URL
	}
	for link := range linksIn(text, base, r.Free) {
		if !r.echoes(link) && (r.Stranger || !r.Written) {
			r.meter.known.addLink(link, r.extra(link))
		}
	}
}

// learnFile takes in the URLs and the Go modules that a file names.
func (m *Meter) learnFile(name string, content []byte) {
	text := string(content)
	m.mu.Lock()
	defer m.mu.Unlock()
	add := func(links iter.Seq[Link]) {
		for link := range links {
			m.known.addLink(link, 0)
		}
	}
	add(linksIn(text, nil, nil))
	switch base := path.Base(name); {
	case base == "go.mod", base == "go.sum", base == "go.work", base == "go.work.sum":
		add(modulesIn(text))
	case path.Ext(base) == ".go":
		imports, _, _ := strings.Cut(text, "\nfunc ")
		add(modulesIn(imports))
	}
}

var unescapeMarkup = strings.NewReplacer(`\/`, "/", `\u0026`, "&", "&amp;", "&", "&#38;", "&", "&#x26;", "&")

// linksIn finds the links in prose, markup or JSON, but for those to hosts that
// skip names. With a base it finds relative ones too. Base and skip may be nil.
func linksIn(text string, base *url.URL, skip func(host string) bool) iter.Seq[Link] {
	return func(yield func(Link) bool) {
		if strings.Contains(text, `\/`) || strings.Contains(text, `\u0026`) || strings.Contains(text, "&") {
			text = unescapeMarkup.Replace(text)
		}
		offer := func(written string) bool {
			// A sentence or a pair of brackets may end right after a link.
			for _, form := range []string{written, strings.TrimRight(written, ".,;:!*)]")} {
				u, err := url.Parse(form)
				if err == nil && base != nil {
					u = base.ResolveReference(u)
				}
				if err == nil && u.Host != "" && !yield(LinkOf(u)) {
					return false
				}
			}
			return true
		}
		for _, scheme := range []string{"https://", "http://"} {
			for rest := range after(text, scheme) {
				written := linkAt(rest)
				if name, _, _ := strings.Cut(written, "/"); (skip == nil || !skip(name)) && !offer(scheme+written) {
					return
				}
			}
		}
		if base == nil {
			return
		}
		for _, mark := range []string{"href=", "HREF=", "src=", "](", "url(", `":"`, `": "`} {
			for rest := range after(text, mark) {
				written := linkAt(strings.TrimLeft(rest, `"'`))
				if (mark[0] != '"' || strings.HasPrefix(written, "/")) && !offer(written) {
					return
				}
			}
		}
	}
}

// after yields what follows each mark in text.
func after(text, mark string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			var found bool
			if _, text, found = strings.Cut(text, mark); !found || !yield(text) {
				return
			}
		}
	}
}

func linkAt(text string) string {
	text = text[:min(len(text), longestLink)]
	if end := strings.IndexAny(text, " \t\r\n\"'`<>\\|#"); end >= 0 {
		text = text[:end]
	}
	text, _, _ = strings.Cut(text, "](")
	return text
}

// modulesIn finds Go's module and import paths, each with its version if one follows.
func modulesIn(text string) iter.Seq[Link] {
	return func(yield func(Link) bool) {
		for line := range strings.Lines(text) {
			fields := strings.Fields(line)
			for i, field := range fields {
				field = strings.Trim(field, `"`)
				if i+1 < len(fields) && strings.HasPrefix(fields[i+1], "v") {
					field += "@" + strings.TrimSuffix(fields[i+1], "/go.mod")
				}
				link := Module(field)
				dot := strings.LastIndexByte(link.Host, '.')
				isHost := dot > 0 && len(link.Host) > dot+2 && link.Host[dot+1] >= 'a' && strings.Trim(link.Host, "abcdefghijklmnopqrstuvwxyz0123456789.-") == ""
				if isHost && link.Target != "" && !yield(link) {
					return
				}
			}
		}
	}
}

// Module returns the link that stands for a Go module's "path" or "path@version".
func Module(module string) Link {
	end := strings.IndexAny(module+"/", "/@")
	return Link{strings.Clone(module[:end]), module[end:]}
}
