package git

import (
	"context"
	"strings"
)

// Script runs git as a person at a shell would. It is for the builders of
// throw-away repositories alone: the product asks for results.
func Script(ctx context.Context, dir string, env []string, input string, args []string) (stdout, stderr string, err error) {
	var said strings.Builder
	out, err := call{args: args, env: env, dir: dir, stdin: strings.NewReader(input), stderr: &said}.output(ctx)
	return string(out), said.String(), err
}
