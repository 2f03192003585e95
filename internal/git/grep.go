package git

import (
	"bufio"
	"context"
	"io"
	"strings"
)

// Mentions finds the whole words in the checkout's tracked text files that match
// an extended regular expression, and gives the first file that has each. It leaves
// out paths that match one of the globs. Beside an error is what it has found so far.
func (c *Checkout) Mentions(ctx context.Context, pattern string, except ...string) (map[string]string, error) {
	args := []string{"grep", "-I", "-z", "-o", "-w", "-E", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "-e", pattern, "--"}
	for _, glob := range except {
		args = append(args, ":(exclude)"+glob)
	}
	first := map[string]string{}
	grep := c.inert(args...)
	grep.env = append(grep.env, "GIT_LITERAL_PATHSPECS=0")
	err := grep.stream(ctx, func(out io.Reader) error {
		lines := bufio.NewScanner(out)
		for lines.Scan() {
			if file, word, found := strings.Cut(lines.Text(), "\x00"); found && first[word] == "" {
				first[word] = file
			}
		}
		return lines.Err()
	})
	if exited(err, 1) {
		err = nil
	}
	return first, err
}
