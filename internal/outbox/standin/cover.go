package standin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
)

// A Dotenv is the content of one of the user's .env files.
type Dotenv struct {
	Path string
	Real string
	// LetIn lists the entries that the operator lets in, and Committed those that git would show anyway.
	LetIn, Committed []string
}

// A covered variable holds secrets.
type covered struct {
	variable
	shown   string   // its value with stand-ins
	pieces  []string // what they stand for, as it is written
	secrets Set
}

var (
	loginInURL = match.Regexp(`://[^\s:/@]*:([^\s/]+)@(\[[\w:]+\]|[\w.-]*)`)
	origin     = match.Regexp(`^[\w+:.-]+://[^/\s]*`)
	token      = match.Regexp(`^[\w-]*`)
)

// cover returns the variables that hold secrets. The password of a server on this
// machine is none: nobody else can use it, and no header carries it.
func (d Dotenv) cover() (all []covered) {
	var local []string
	for _, found := range loginInURL().FindAllStringSubmatch(d.Real, -1) {
		if host := strings.ToLower(strings.Trim(found[2], "[]")); (config.Place{Host: host}).Loopback() {
			plain, _ := url.PathUnescape(found[1])
			local = append(local, found[1], plain)
		}
	}
	for _, v := range variablesIn(d.Real) {
		found := secretsIn(d.Real, v)
		// A password that also opens a server elsewhere stays out.
		if found = slices.DeleteFunc(found, func(s string) bool { return slices.Contains(local, s) && !d.opensAnotherHost(s) }); len(found) == 0 || v.isSetting() {
			continue
		}
		c := covered{variable: v, shown: v.value, pieces: piecesOf(v, found)}
		for i, piece := range c.pieces {
			secret := Secret{Source: Source{File: d.Path, Entry: v.entry}, Value: v.decoded(piece), Ask: true}
			if _, secret.Places = formatOf(piece); i > 0 {
				secret.Entry += fmt.Sprintf(", part %d", i+1)
			}
			c.shown, c.secrets = strings.ReplaceAll(c.shown, piece, secret.StandIn(piece)), append(c.secrets, secret)
		}
		if len(c.pieces) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func (d Dotenv) opensAnotherHost(password string) bool {
	return slices.ContainsFunc(loginInURL().FindAllStringSubmatch(d.Real, -1), func(found []string) bool {
		plain, _ := url.PathUnescape(found[1])
		return (found[1] == password || plain == password) && !(config.Place{Host: strings.ToLower(strings.Trim(found[2], "[]"))}).Loopback()
	})
}

var secretWord = match.Regexp(`(?i)(secret|token|pass|passw(or)?d|passphrase|pwd|salt|credentials?|key)s?\d*($|[_.-])|(auth|authorization|cookie)\d*$`)

// isSetting reports whether only a part of its name makes a variable look secret, as in AUTH_REDIRECT or KEYCLOAK_REALM.
func (v variable) isSetting() bool {
	return v.name != "" && !secretWord().MatchString(v.name) && !secrets.LooksMadeUp(v.value) && !strings.Contains(v.value, "@") &&
		!strings.Contains(v.value, "PRIVATE KEY") && !strings.ContainsAny(v.value, "=:") && len(secrets.Scan([]byte(v.name+"="+v.value))) == 0
}

func secretsIn(file string, v variable) []string {
	if strings.Contains(v.value, "PRIVATE KEY-----") && v.name != "" {
		return []string{v.value}
	} else if len(v.value) < secrets.MinKnown {
		return nil
	} else if v.name == "" {
		return secrets.Values([]byte(v.value))
	}
	return secrets.Values([]byte(v.name + "=" + file[v.start:v.end]))
}

// piecesOf returns the parts of a value that get stand-ins: all of it, unless it is a URL or a comment.
func piecesOf(v variable, found []string) (pieces []string) {
	if v.name != "" && !origin().MatchString(v.value) {
		return []string{v.value}
	}
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, piece := range found {
		if start := origin().FindString(piece); start != "" && !strings.Contains(start, "@") { // a webhook
			piece = strings.TrimPrefix(piece[len(start):], "/")
		}
		// Some formats match only the beginning of a longer token.
		_, after, written := strings.Cut(v.value, piece)
		if written && piece != "" && !slices.ContainsFunc(pieces, func(had string) bool { return strings.Contains(had, piece) }) {
			pieces = append(pieces, piece+token().FindString(after))
		}
	}
	if len(pieces) == 0 && v.name != "" {
		return []string{v.value}
	}
	return pieces
}

// decoded returns a piece of the value as a program gets it.
func (v variable) decoded(piece string) string {
	if plain, err := url.PathUnescape(piece); err == nil && piece != v.value {
		return plain
	} else if v.quote == `"` {
		return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(piece)
	}
	return piece
}

// Sort fills in LetIn by the variables' names, and Committed from git's version of the file.
func (d *Dotenv) Sort(letIn func(variable string) bool, committed func() string) {
	file, encode := inUTF8(d.Real)
	all := Dotenv{Path: d.Path, Real: file}.cover()
	if len(all) == 0 {
		return
	}
	inGit := committed()
	for _, c := range all {
		if c.name != "" && letIn(c.name) {
			d.LetIn = append(d.LetIn, c.entry)
		} else if !slices.ContainsFunc(c.pieces, func(piece string) bool {
			return !strings.Contains(inGit, piece) && !strings.Contains(inGit, encode(piece))
		}) {
			d.Committed = append(d.Committed, c.entry)
		}
	}
}

// A Shown is a .env file as a task gets it.
type Shown struct {
	Content string
	Secrets Set
	Names   []string // of the variables that have stand-ins
	// Harmless means that it has no secret left, but for local passwords and those that are let in.
	Harmless bool
}

func (d Dotenv) staysReal(c covered) bool {
	return slices.Contains(d.LetIn, c.entry) || slices.Contains(d.Committed, c.entry)
}

// Show puts stand-ins in the place of the file's secrets, and changes nothing else.
func (d Dotenv) Show() Shown {
	var shown Shown
	file, encode := inUTF8(d.Real)
	d.Real = file
	all, covers := variablesIn(d.Real), map[string]covered{}
	for _, c := range d.cover() {
		if covers[c.entry] = c; !d.staysReal(c) {
			shown.Secrets = append(shown.Secrets, c.secrets...)
			if c.name != "" && !slices.Contains(shown.Names, c.name) {
				shown.Names = append(shown.Names, c.name)
			}
		}
	}
	// What is left is searched as a whole, in case a secret runs over several lines.
	rest := rewritten(d.Real, all, func(i int) string {
		if _, is := covers[all[i].entry]; is || all[i].name != "" && len(secretsIn(d.Real, all[i])) > 0 {
			return ""
		}
		return d.Real[all[i].start:all[i].end]
	})
	shown.Content = rewritten(d.Real, all, func(i int) string {
		if c, is := covers[all[i].entry]; is && !d.staysReal(c) {
			return c.with(c.shown)
		}
		return d.Real[all[i].start:all[i].end]
	})
	shown.Harmless = len(d.Committed) == 0 && !strings.Contains(file, "\x00") && len(secrets.Values([]byte(rest))) == 0 && !strings.Contains(rest, "PRIVATE KEY-----") &&
		!slices.ContainsFunc(shown.Secrets, func(s Secret) bool { return strings.Contains(shown.Content, s.Value) })
	shown.Content = encode(shown.Content)
	return shown
}

// Restore returns a task's version of the file with the real value in the place of
// each stand-in that is still where it was: in the same variable, and in a URL, for the
// same host. A value comes back only where the next task would get a stand-in again.
func (d Dotenv) Restore(edited string) string {
	d.Real, _ = inUTF8(d.Real)
	edited, encode := inUTF8(edited)
	originals, all := d.cover(), variablesIn(edited)
	from := make([]*covered, len(all))
	for i, v := range all {
		if at := slices.IndexFunc(originals, func(c covered) bool { return c.restore(d.Real, v) != "" }); at >= 0 {
			from[i] = &originals[at]
		}
	}
	for {
		next := Dotenv{Path: d.Path, Real: rewritten(edited, all, func(i int) string {
			if from[i] == nil {
				return edited[all[i].start:all[i].end]
			}
			return from[i].restore(d.Real, all[i])
		})}
		again, shown := next.cover(), next.Show().Content
		settled := true
		for i, c := range from {
			if c != nil && (slices.ContainsFunc(c.pieces, func(piece string) bool { return strings.Count(shown, piece) > strings.Count(edited, piece) }) ||
				!slices.ContainsFunc(again, func(now covered) bool { return now.name == c.name && slices.Equal(now.pieces, c.pieces) })) {
				from[i], settled = nil, false
			}
		}
		if settled {
			return encode(next.Real)
		}
	}
}

// restore returns the real text for a variable of the task's, or "" if that is not this one.
func (c covered) restore(file string, v variable) string {
	if v.name != c.name {
		return ""
	} else if v.value == c.shown {
		return file[c.start:c.end]
	}
	// The path of a URL may change, as when another database is chosen.
	shown, real := origin().FindString(c.shown), origin().FindString(c.value)
	if c.name == "" || shown == real || origin().FindString(v.value) != shown || c.shown[len(shown):] != c.value[len(real):] {
		return ""
	}
	return v.with(real + v.value[len(shown):])
}

// Lost names the secrets that had stand-ins, and that a later version of the file no longer has.
func (d Dotenv) Lost(before, after string) (entries []string) {
	for _, file := range []*string{&d.Real, &before, &after} {
		*file, _ = inUTF8(*file)
	}
	for _, c := range d.cover() {
		if !d.staysReal(c) && slices.ContainsFunc(c.pieces, func(piece string) bool { return strings.Contains(before, piece) && !strings.Contains(after, piece) }) {
			entries = append(entries, c.entry)
		}
	}
	return entries
}
