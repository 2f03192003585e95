package testrepos

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// A Postgres is a real PostgreSQL server on loopback. Subtests should share one,
// each with a database of its own.
type Postgres struct {
	*Account
	bin, data, address string
	databases          atomic.Int64
}

// StartPostgres starts a server that ends with the test.
func StartPostgres(t Tester) *Postgres {
	t.Helper()
	Slow(t)
	// Debian keeps the server's programs off PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		onPath, err = filepath.EvalSymlinks(onPath)
		Must(t, err)
		found = append([]string{onPath}, found...)
	}
	if len(found) == 0 {
		t.Skipf("PostgreSQL's initdb is not on PATH")
	}
	p := &Postgres{Account: NewAccount(t, true), bin: filepath.Dir(found[len(found)-1]), address: FreeAddress(t)}
	p.data = filepath.Join(p.Home, "data")
	p.Run(t, filepath.Join(p.bin, "initdb"), "--no-sync", "--auth=trust", "--username=escrow", "--encoding=UTF8", p.data)
	_, port, _ := net.SplitHostPort(p.address)
	const settings = "listen_addresses = '127.0.0.1'\nport = %s\nunix_socket_directories = '%s'\nmax_connections = 300\nshared_buffers = 32MB\n"
	Must(t, os.WriteFile(filepath.Join(p.data, "postgresql.auto.conf"), fmt.Appendf(nil, settings, port, p.Home), 0o600))
	t.Cleanup(func() { _ = p.Command(filepath.Join(p.bin, "pg_ctl"), "stop", "-D", p.data, "-m", "immediate").Run() })
	p.control(t, "start")
	return p
}

func (p *Postgres) control(t Failer, verb string) {
	t.Helper()
	p.Run(t, filepath.Join(p.bin, "pg_ctl"), verb, "-D", p.data, "-m", "immediate", "-t", "300", "-l", filepath.Join(p.Home, "log"))
}

// Socket returns the folder of the server's Unix socket, and the port in its name.
func (p *Postgres) Socket() (dir, port string) {
	_, port, _ = net.SplitHostPort(p.address)
	return p.Home, port
}

// PID returns the number of the server's first process.
func (p *Postgres) PID(t Failer) (pid int) {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(p.data, "postmaster.pid"))
	Must(t, err)
	_, err = fmt.Sscan(string(file), &pid)
	Must(t, err)
	return pid
}

// Crash stops the server with no warning, and starts it again.
func (p *Postgres) Crash(t Failer) {
	t.Helper()
	p.control(t, "restart")
}

// NewDatabase makes an empty database and returns its URL.
func (p *Postgres) NewDatabase(t Failer) string {
	t.Helper()
	name := fmt.Sprintf("ledger%d", p.databases.Add(1))
	p.Run(t, filepath.Join(p.bin, "psql"), "--no-psqlrc", "--command", "CREATE DATABASE "+name, p.url("postgres"))
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://escrow@%s/%s?sslmode=disable", p.address, database)
}
