package secrets

import (
	"bytes"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

const privateKeyRule = "private-key"

var keyHeader = match.Regexp(`^(?i)-----BEGIN[ A-Z0-9_-]{0,100}?PRIVATE KEY(?: BLOCK)?-----`)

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
	material, lines := keyMaterial(body)
	const shortestClosed, shortestUnclosed = 60, 120
	abridged := !closed || bytes.Contains(body, []byte("..."))
	if len(material) < shortestClosed || abridged && len(material) < shortestUnclosed || entropy(material) < 4.5 {
		return matches, from
	}
	start, end := from+lines[0].Start, from+lines[len(lines)-1].End
	return append(matches, Match{Rule: privateKeyRule, Start: start, End: end, Value: material}), end
}

// keyMaterial joins the lines of base64 in body, and says where they lie.
func keyMaterial(body []byte) (material string, lines []Match) {
	const shortestLine, widestGap = 32, 300
	var joined strings.Builder
	end, lastWasFull := 0, false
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
		// The last line is shorter, and still whole groups of four.
		if full || lastWasFull && (len(run)%4 == 0 || len(run) > 8) {
			lines = append(lines, Match{Start: from, End: i})
			joined.Write(bytes.ReplaceAll(run, []byte(`\`), nil))
			end = i
		}
		lastWasFull = full
		i--
	}
	return joined.String(), lines
}

// keyLines cuts each private key into its lines of material. Whatever lies
// between them is no secret, and masking it could keep code from a reviewer.
func keyLines(content []byte, matches []Match) (parts []Match) {
	for _, m := range matches {
		var material string
		var lines []Match
		if m.Rule == privateKeyRule {
			material, lines = keyMaterial(content[m.Start:m.End])
		}
		if material != m.Value || len(lines) == 0 {
			parts = append(parts, m)
			continue
		}
		for _, line := range lines {
			parts = append(parts, Match{Start: m.Start + line.Start, End: m.Start + line.End})
		}
	}
	return parts
}

func isBase64(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
