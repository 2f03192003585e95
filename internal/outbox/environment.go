package outbox

import (
	"bytes"
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/policies/data"
)

// The names of the files with every root certificate, and with those that the system lacks.
const (
	BundleFile = "ca-bundle.pem"
	ExtraFile  = "ca.pem"
)

const nodeFile = "proxy.cjs"

//go:embed proxy.cjs
var nodePreload []byte

// Files returns the files that the sandbox needs, by name. None is a secret.
func (p *Proxy) Files() map[string][]byte {
	var system, extra []byte
	var systemFile string
	for _, systemFile = range data.Of("sandbox_paths", "roots") {
		if system, _ = os.ReadFile(systemFile); len(system) > 0 {
			break
		}
	}
	// Tunnelled hosts show their real certificates, so the real roots go in too.
	for _, file := range p.door.environment.ExtraRoots() {
		if file != systemFile {
			content, _ := os.ReadFile(file)
			extra = append(extra, certificatesIn(content)...)
		}
	}
	extra = append(p.authority.PEM(), extra...)
	return map[string][]byte{ExtraFile: extra, BundleFile: slices.Concat(extra, system), nodeFile: nodePreload}
}

// certificatesIn leaves out any key that a file keeps beside its certificates.
func certificatesIn(file []byte) (kept []byte) {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	for _, part := range bytes.Split(file, []byte(begin))[1:] {
		if certificate, _, found := bytes.Cut(part, []byte(end)); found {
			kept = slices.Concat(kept, []byte(begin), certificate, []byte(end+"\n"))
		}
	}
	return kept
}

// Env returns the variables that send the sandbox's programs to the proxy at
// address, given that Files are in dir.
func (p *Proxy) Env(address, dir string) []string {
	var env []string
	set := func(value string, names ...string) {
		for _, name := range names {
			env = append(env, name+"="+value)
		}
	}
	set("http://"+address, "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "ESCROW_PROXY",
		"npm_config_proxy", "npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "CARGO_HTTP_PROXY")
	// What does not go to the proxy goes nowhere.
	set(strings.Join(append([]string{"127.0.0.1", "localhost", "::1"}, data.Of("withheld", "browser-maker")...), ","), "NO_PROXY", "no_proxy")
	set(filepath.Join(dir, BundleFile), "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
		"CARGO_HTTP_CAINFO", "npm_config_cafile", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "DENO_CERT", "HEX_CACERTS_PATH",
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
	set(filepath.Join(dir, ExtraFile), "NODE_EXTRA_CA_CERTS")
	set(`--require="`+filepath.Join(dir, nodeFile)+`"`, "NODE_OPTIONS")
	return slices.Concat(env, p.mirrors.Env, p.remotes.GHEnv())
}

// Programs returns the scripts that the sandbox needs; see [forgeapi.Remotes.GHPrograms].
func (p *Proxy) Programs(dir string) map[string][]byte { return p.remotes.GHPrograms(dir) }
