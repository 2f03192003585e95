package sandbox

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unavailable names what on this machine is the likely reason for cause.
func unavailable(cause error) error {
	return &UnavailableError{Cause: cause, Remedy: remedy(cause, os.ReadFile)}
}

func remedy(cause error, read func(string) ([]byte, error)) string {
	is := func(setting, value string) bool {
		content, err := read("/proc/sys/" + setting)
		return err == nil && strings.TrimSpace(string(content)) == value
	}
	has := func(path string) bool {
		_, err := read(path)
		return err == nil
	}
	switch {
	case is("user/max_user_namespaces", "0"):
		return "user namespaces are turned off: run \"sudo sysctl user.max_user_namespaces=10000\""
	case is("kernel/unprivileged_userns_clone", "0"):
		return "user namespaces are for root only: run \"sudo sysctl kernel.unprivileged_userns_clone=1\""
	case errors.Is(cause, unix.ENOSPC):
		return "too many namespaces are in use: end some tasks, or raise the user.max_*_namespaces settings with sysctl"
	case has("/.dockerenv") || has("/run/.containerenv"):
		return "this container forbids nested namespaces: use a host with Linux 6.2 or later and Landlock, run the agent against " +
			"\"git escrow serve\" outside, or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "AppArmor restricts user namespaces: install git-escrow in /usr/local/bin or /usr/bin, then run " +
			"\"git escrow doctor --apparmor | sudo tee /etc/apparmor.d/git-escrow && sudo apparmor_parser -r /etc/apparmor.d/git-escrow\""
	}
	return "the sandbox needs Linux 5.12 or later with user namespaces allowed, or 6.2 or later with Landlock"
}
