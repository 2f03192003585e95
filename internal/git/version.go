package git

import (
	"context"
	"fmt"
	"strings"
)

// CheckVersion returns git's version, and an error if it is too old.
func CheckVersion(ctx context.Context) (string, error) {
	said, err := call{args: []string{"version"}, env: userEnv()}.line(ctx)
	if err != nil {
		return "", err
	}
	version := strings.TrimPrefix(said, "git version ")
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return "", fmt.Errorf("cannot tell git's version from %q; install git 2.39 or later", said)
	}
	if major < 2 || major == 2 && minor < 39 {
		return version, fmt.Errorf("git %s is too old; install git 2.39 or later", version)
	}
	return version, nil
}
