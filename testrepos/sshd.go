package testrepos

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// An SSHD is a real OpenSSH server on loopback. It lets in the current user,
// with the keys that the test adds and no others.
type SSHD struct {
	*Account
	Address string
}

const sshdSettings = `ListenAddress %[1]s
HostKey %[2]s/host_key
AuthorizedKeysFile %[2]s/.ssh/authorized_keys
SetEnv HOME=%[2]s "PATH=%[3]s" GIT_CONFIG_NOSYSTEM=1
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
PermitRootLogin prohibit-password
PasswordAuthentication no
KbdInteractiveAuthentication no
DisableForwarding yes
KexAlgorithms curve25519-sha256
`

// StartSSHD starts a server that ends with the test, or skips the test if
// OpenSSH is not installed.
func StartSSHD(t Tester) *SSHD {
	t.Helper()
	program := Need(t, "sshd")
	Need(t, "ssh")
	s := &SSHD{Account: NewAccount(t, false), Address: FreeAddress(t)}
	if os.Getuid() == 0 {
		Must(t, os.MkdirAll("/run/sshd", 0o755)) // root's sshd does not start without it
	}
	host, port, _ := net.SplitHostPort(s.Address)
	writeFilef(t, filepath.Join(s.Home, "known_hosts"), "[%s]:%s %s", host, port, s.newKey(t, "host_key"))
	settings := filepath.Join(s.Home, "sshd_config")
	writeFilef(t, settings, sshdSettings, s.Address, s.Home, os.Getenv("PATH"))
	StartService(t, s.Command(program, "-D", "-e", "-f", settings), Listening(s.Address))
	return s
}

// newKey makes a key pair in the home, and returns the public key's line.
func (s *SSHD) newKey(t Failer, name string) []byte {
	t.Helper()
	s.Run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", name)
	public, err := os.ReadFile(filepath.Join(s.Home, name+".pub"))
	Must(t, err)
	return public
}

// Authorize makes a key that gets a shell. It takes the place of earlier ones.
func (s *SSHD) Authorize(t Failer, key string) {
	t.Helper()
	writeFilef(t, filepath.Join(s.Home, ".ssh", "authorized_keys"), "%s", s.newKey(t, key))
}

// SSHCommand returns a value for GIT_SSH_COMMAND that signs in with the key.
func (s *SSHD) SSHCommand(key string) string {
	return fmt.Sprintf("ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none"+
		" -o UserKnownHostsFile=%[1]s/known_hosts -i %[1]s/%[2]s", s.Home, key)
}

// URL returns the address of a repository: an absolute path, or on gitolite a name.
func (s *SSHD) URL(path string) string {
	return "ssh://" + s.Name + "@" + s.Address + filepath.Join("/", path)
}

// A Gitolite is a real gitolite behind an SSHD. Each user has a key of their name.
type Gitolite struct {
	*SSHD
	Repos string // the folder that holds NAME.git
}

// StartGitolite sets up a gitolite with the user "admin" and the others named,
// or skips the test if there is no gitolite on PATH.
func StartGitolite(t Tester, users ...string) *Gitolite {
	t.Helper()
	Need(t, "gitolite")
	g := &Gitolite{SSHD: StartSSHD(t)}
	g.Repos = filepath.Join(g.Home, "repositories")
	writeFilef(t, filepath.Join(g.Home, ".gitconfig"), "[init]\ndefaultBranch = main\n")
	g.newKey(t, "admin")
	g.Run(t, "gitolite", "setup", "--pubkey", "admin.pub")
	for _, name := range users {
		writeFilef(t, filepath.Join(g.Home, ".gitolite", "keydir", name+".pub"), "%s", g.newKey(t, name))
	}
	return g
}

// Configure replaces gitolite.conf, which makes the repositories that it names
// and lets the users in.
func (g *Gitolite) Configure(t Failer, conf string) {
	t.Helper()
	writeFilef(t, filepath.Join(g.Home, ".gitolite", "conf", "gitolite.conf"), "repo gitolite-admin\n  RW+ = admin\n%s\n", conf)
	g.Run(t, "gitolite", "compile")
	g.Run(t, "gitolite", "trigger", "POST_COMPILE")
}
