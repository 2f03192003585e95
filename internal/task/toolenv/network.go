package toolenv

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/policies/data"
)

// A Network is a sandbox's way out, for the programs that do not take it from the usual variables.
type Network struct {
	Proxy    netip.AddrPort
	OwnRoots []byte // the task's and the user's own root certificates, in PEM
	AllRoots []byte // those and the system's
	Home     string
	Folder   string // for files of escrow's, inside
	NoMounts bool
}

// Setup covers the system's list of roots, which wget and others read, and tells browsers and Java.
func (n Network) Setup() (setup Setup, _ error) {
	for _, path := range data.Of("sandbox_paths", "roots") {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			setup.Files = append(setup.Files, sandbox.File{Path: real, Content: n.AllRoots})
			break
		}
	}
	roots, err := nssStore(certificates(n.OwnRoots))
	if err != nil {
		return setup, fmt.Errorf("cannot list the task's root certificates for browsers: %w", err)
	}
	// In memory, since the key that NSS adds would not fit the next run's list.
	setup.Mounts = append(setup.Mounts, sandbox.Mount{Kind: sandbox.Memory, Target: filepath.Join(n.Home, ".pki")})
	setup.Files = append(setup.Files, sandbox.File{Path: filepath.Join(n.Home, ".pki/nssdb/cert9.db"), Content: roots})
	// What a browser sends to its maker by itself would be held.
	policy := []byte(`{"BrowserSignin": 0, "SyncDisabled": true, "ComponentUpdatesEnabled": false, "MetricsReportingEnabled": false,
		"SafeBrowsingProtectionLevel": 0, "BrowserNetworkTimeQueriesEnabled": false}`)
	for _, dir := range data.Of("sandbox_paths", "browser-policies") {
		setup.Files = append(setup.Files, sandbox.File{Path: dir + "/policies/managed/escrow.json", Content: policy})
	}
	if _, err := exec.LookPath("java"); err == nil || os.Getenv("JAVA_HOME") != "" {
		n.addJava(&setup)
	}
	return setup, nil
}

func (n Network) addJava(setup *Setup) {
	store := filepath.Join(n.Folder, "ca.jks")
	setup.Files = append(setup.Files, sandbox.File{Path: store, Content: javaStore(certificates(n.AllRoots))})
	options := fmt.Sprintf("-Dhttp.proxyHost=%[1]s -Dhttp.proxyPort=%[2]d -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]d -Djavax.net.ssl.trustStore=%[3]s",
		n.Proxy.Addr(), n.Proxy.Port(), store)
	if n.NoMounts { // Java heeds neither HOME nor TMPDIR
		setup.Files = append(setup.Files, sandbox.File{Path: n.Folder + "/home", Link: n.Home}, sandbox.File{Path: n.Folder + "/tmp", Link: "/tmp"})
		options += fmt.Sprintf(" -Duser.home=%[1]s/home -Djava.io.tmpdir=%[1]s/tmp", n.Folder)
		if exists("/etc/maven/settings.xml") { // it may hold logins, and Maven stops at a file that it sees and cannot read
			setup.Files = append(setup.Files, sandbox.File{Path: n.Folder + "/maven/logging", Link: "/etc/maven/logging"})
			options += " -Dmaven.conf=" + n.Folder + "/maven"
		}
	}
	setup.Env = append(setup.Env, "JAVA_TOOL_OPTIONS="+options,
		"MAVEN_OPTS=-Daether.connector.http.useSystemProperties=true") // from version 3.9 on, Maven must be told to heed them
}

// lists are the variables that hold options, to which escrow adds its own.
var lists = []string{"NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "MAVEN_OPTS"}

// AfterUsers puts what the user has in each variable of options before escrow's, which so win.
func AfterUsers(own, users []string) []string {
	joined := slices.Clone(own)
	for i, entry := range own {
		name, options, _ := strings.Cut(entry, "=")
		if at := slices.IndexFunc(users, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }); at >= 0 && slices.Contains(lists, name) {
			joined[i] = users[at] + " " + options
		}
	}
	return joined
}
