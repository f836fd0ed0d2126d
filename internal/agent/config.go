package agent

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/shardwright/shardwright/internal/mysql"
	"github.com/shardwright/shardwright/internal/pki"
)

const mebibyte = 1 << 20

// bufferPoolBytes leaves room for connections, performance_schema and the agent.
func bufferPoolBytes(memory int64) int64 {
	// InnoDB rounds up to a multiple of its chunk size times its instances, which is at most 1 GiB.
	unit := int64(128 * mebibyte)
	size := (memory - 512*mebibyte) * 7 / 10
	if size >= 1024*mebibyte {
		unit = 1024 * mebibyte
	}
	return max(size/unit*unit, 128*mebibyte)
}

func (a *agent) tlsFile(name string) string { return filepath.Join(a.TLSDir, name) }

// writeConfig writes my.cnf and the files that it names, and returns its path.
func (a *agent) writeConfig(serverID uint32) (string, error) {
	scratch := func(name string) string { return filepath.Join(a.Scratch, name) }
	var config strings.Builder
	config.WriteString(mysql.ServerConfig + mysql.MemberConfig)
	for _, setting := range [][2]string{
		{"server_id", fmt.Sprint(serverID)},
		{"datadir", a.dir.data},
		{"tmpdir", a.Scratch},
		{"socket", scratch("mysqld.sock")},
		{"pid_file", scratch("mysqld.pid")},
		{"init_file", scratch("accounts.sql")},
		{"port", fmt.Sprint(mysql.Port)},
		{"admin_address", a.PodIP},
		{"admin_port", fmt.Sprint(mysql.AdminPort)},
		{"report_host", a.Member},
		{"innodb_buffer_pool_size", fmt.Sprint(bufferPoolBytes(a.MemoryBytes))},
		{"ssl_ca", a.tlsFile(pki.CAFile)},
		{"ssl_cert", a.tlsFile(pki.CertFile)},
		{"ssl_key", a.tlsFile(pki.KeyFile)},
		{"clone_ssl_ca", a.tlsFile(pki.CAFile)},
		{"clone_ssl_cert", a.tlsFile(pki.CertFile)},
		{"clone_ssl_key", a.tlsFile(pki.KeyFile)},
		{"caching_sha2_password_auto_generate_rsa_keys", "OFF"},
		{"caching_sha2_password_private_key_path", a.tlsFile(pki.LoginKeyFile)},
		{"caching_sha2_password_public_key_path", scratch("login.pub")},
	} {
		fmt.Fprintf(&config, "%s = %s\n", setting[0], setting[1])
	}
	publicKey, err := x509.MarshalPKIXPublicKey(a.identity.LoginKey().Public())
	if err != nil {
		return "", fmt.Errorf("encode the login key: %w", err)
	}
	return scratch("my.cnf"), errors.Join(
		// mysqld refuses to start if the process id in a stale lock file is in use again.
		os.RemoveAll(scratch("mysqld.sock.lock")),
		os.WriteFile(scratch("login.pub"), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicKey}), 0o600),
		os.WriteFile(scratch("accounts.sql"), []byte(mysql.SystemAccountSQL+mysql.ReplicationAccountSQL(a.replicationUser())), 0o600),
		os.WriteFile(scratch("my.cnf"), []byte(config.String()), 0o600),
	)
}
