package review

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/lineage/unlabel"
	"example.com/git-escrow/internal/text"
)

//go:embed templates assets
var embedded embed.FS

// Templates put all outside text through "show", so that none of it is invisible.
var templates = lazily[*template.Template]{make: func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"show":     func(value any) template.HTML { return visible(fmt.Sprint(value)) },
		"sentence": sentence,
		"short":    text.Short,
		"count":    count,
		"number":   number,
		"span":     display.Span,
		"headline": headline,
		"join":     strings.Join,
		"lines":    func(s string) []string { return strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\n") },
		"oneLine":  func(s string) string { return fmt.Sprintf("%.200s", strings.Join(strings.Fields(s), " ")) },
		"reason":   display.Reason,
		"along":    display.WaitsForOthers,
		"note":     display.Note,
		"age":      display.Age,
		"clock":    func(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") },
	}).ParseFS(embedded, "templates/*.html"))
}}

// lazily makes a value at its first use, since other commands must not pay for it.
type lazily[T any] struct {
	make  func() T
	once  sync.Once
	value T
}

func (l *lazily[T]) get() T {
	l.once.Do(func() { l.value = l.make() })
	return l.value
}

// A page is what every template gets.
type page struct {
	Name, Title string
	Viewer      *viewer
	Retry       string
	View        any
}

// render sends a whole page or none, so that half an action is never up for approval.
func (v *request) render(status int, name, title string, view any) error {
	var out bytes.Buffer
	if err := templates.get().ExecuteTemplate(&out, name+".html", page{name, text.Line(title), v.viewer, Prefix + v.retry, view}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // the browser may have gone
	return nil
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := embedded.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// sentence gives a message a capital and a full stop, unless it starts with a name or a path.
func sentence(message string) string {
	word, _, _ := strings.Cut(message, " ")
	if first, size := utf8.DecodeRuneInString(word); word != "" && strings.IndexFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) < 0 {
		message = string(unicode.ToUpper(first)) + message[size:]
	}
	return strings.TrimSuffix(message, ".") + "."
}

// number writes 10000 as 10,000.
func number(n int) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func count(n int, noun string) string {
	return strings.Replace(text.Count(n, noun), strconv.Itoa(n), number(n), 1)
}

// A heading says what an action does, in parts that a page sets apart.
type heading struct{ Verb, Object, Place string }

func (h heading) String() string { return h.Verb + " " + h.Object }

func headline(r *ledger.Record) heading {
	target, repo := string(r.Target), string(r.Repo)
	switch r.Kind {
	case facts.KindFiles:
		if r.Door == unlabel.DoorName {
			return heading{Verb: "Take the secret label off work in", Object: repo}
		}
		return heading{Verb: "Change files in", Object: repo}
	case facts.KindRequest:
		return heading{Verb: "Send", Object: target}
	}
	h := heading{"Push", strings.TrimPrefix(target, "refs/heads/"), repo}
	if r.Content == "" {
		h.Verb = "Delete"
	}
	if tag, ok := strings.CutPrefix(target, "refs/tags/"); ok {
		h.Verb, h.Object = h.Verb+" tag", tag
	}
	return h
}

// number reads a parameter that counts from 0. Anything else is 0.
func (v *request) number(name string) int {
	n, err := strconv.ParseUint(v.FormValue(name), 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}
