package secrets

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

const privateKeyRule = "private-key"

var keyHeader = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?i)-----BEGIN[ A-Z0-9_-]{0,100}?PRIVATE KEY(?: BLOCK)?-----`)
})

// privateKey appends the key whose header is at data[at], if there is one. It
// asks for key material, since code and manuals name the header too, and it
// does not ask for the footer, since a key works without. The value is the
// material alone, whatever quotes, line ends or indentation lie between.
func privateKey(matches []Match, data []byte, at int) (_ []Match, tried int) {
	header := keyHeader().Find(data[at:min(len(data), at+140)])
	if header == nil {
		return matches, at + 1
	}
	from := at + len(header)
	body, _, closed := bytes.Cut(data[from:min(len(data), at+overlap)], []byte("-----"))
	material, start, end := keyMaterial(body)
	const shortestKey, shortestUnclosed = 60, 120
	abridged := !closed || bytes.Contains(body, []byte("..."))
	if len(material) < shortestKey || abridged && len(material) < shortestUnclosed || entropy(material) < 4.5 {
		return matches, from
	}
	return append(matches, Match{Rule: privateKeyRule, Start: from + start, End: from + end, Value: material}), from + end
}

// keyMaterial joins the lines of base64 in body, and says where they lie.
func keyMaterial(body []byte) (material string, start, end int) {
	const shortestLine, widestGap = 32, 300
	var joined strings.Builder
	lastWasFull := false
	for i := 0; i < len(body) && i-end < widestGap; i++ {
		if body[i] == '\\' && !bytes.HasPrefix(body[i:], []byte(`\/`)) {
			i++ // an escaped line end
			continue
		}
		from := i
		for i < len(body) && (isBase64(body[i]) || bytes.HasPrefix(body[i:], []byte(`\/`))) {
			i++
		}
		run := body[from:i]
		if len(run) == 0 {
			continue
		}
		full := len(run) >= shortestLine && bytes.ContainsAny(run, "ghijklmnopqrstuvwxyz")
		if full || lastWasFull && len(run) > 1 {
			if joined.Len() == 0 {
				start = from
			}
			joined.Write(bytes.ReplaceAll(run, []byte(`\`), nil))
			end, lastWasFull = i, full
		}
		i--
	}
	return joined.String(), start, end
}

func isBase64(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
