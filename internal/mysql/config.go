package mysql

import "github.com/shardwright/shardwright/internal/pki"

// SystemUser is the account of agents, gateways and the control plane.
const SystemUser = "shardwright"

// requireClusterCertificate stands in for a password. The server trusts only
// the cluster's CA, so there is no system password to leak or rotate.
const requireClusterCertificate = " REQUIRE SUBJECT '/CN=" + pki.CommonName + "';\n"

// SystemAccountSQL creates the system account, as an init file: one statement
// a line. It stays out of the binlog, because each member runs it for itself.
const SystemAccountSQL = "SET sql_log_bin = 0;\n" +
	"CREATE USER IF NOT EXISTS " + SystemUser + requireClusterCertificate +
	"GRANT ALL ON *.* TO " + SystemUser + " WITH GRANT OPTION;\n"

// ReplicationAccountSQL follows SystemAccountSQL in a member's init file.
func ReplicationAccountSQL(user string) string {
	return "CREATE USER IF NOT EXISTS " + QuoteString(user) + requireClusterCertificate +
		"GRANT REPLICATION SLAVE, BACKUP_ADMIN, CONNECTION_ADMIN, SERVICE_CONNECTION_ADMIN, SYSTEM_USER ON *.* TO " + QuoteString(user) + ";\n"
}

// ServerConfig is the part of my.cnf that is the same on every server.
const ServerConfig = `[mysqld]
character_set_server = utf8mb4
collation_server = utf8mb4_0900_ai_ci
lower_case_table_names = 0
skip_name_resolve = ON
partial_revokes = ON
local_infile = ON
secure_file_priv = NULL
log_bin_trust_function_creators = ON
loose_mysqlx = OFF
max_connections = 1000
create_admin_listener_thread = ON
# Health probes and gateways that give up on a login must never lock a host out.
host_cache_size = 0
auto_generate_certs = OFF
sha256_password_auto_generate_rsa_keys = OFF
# Other engines cannot be cloned, and do not survive a crash in step with the binlog.
disabled_storage_engines = MyISAM,MRG_MYISAM,ARCHIVE,BLACKHOLE,CSV,FEDERATED,MEMORY

gtid_mode = ON
enforce_gtid_consistency = ON
log_bin = binlog
binlog_row_image = FULL
# A replica that turns to a new primary waits while that scans its last binlog, so keep them short.
max_binlog_size = 64M
binlog_expire_logs_seconds = 259200
sync_binlog = 1
innodb_flush_log_at_trx_commit = 1

# The largest tables of performance_schema cost memory and start-up time, and are off or rarely read.
performance_schema_events_statements_history_long_size = 0
performance_schema_events_stages_history_long_size = 0
performance_schema_events_waits_history_long_size = 0
performance_schema_events_transactions_history_long_size = 0
performance_schema_digests_size = 1000
performance_schema_error_size = 0
`

// MemberConfig follows ServerConfig on a member of a store. The guarantees rest on these settings.
const MemberConfig = `
plugin_load_add = semisync_source.so
plugin_load_add = semisync_replica.so
plugin_load_add = mysql_clone.so

# Only the agent opens a server, and only it starts replication.
super_read_only = ON
offline_mode = ON
skip_replica_start = ON
persisted_globals_load = OFF

# A commit waits for its acknowledgements for ever: no fall-back to asynchronous replication.
rpl_semi_sync_source_wait_point = AFTER_SYNC
rpl_semi_sync_source_timeout = 4294967295
rpl_semi_sync_source_wait_no_replica = ON

# A replica acknowledges only what is on its disk, and keeps that over a restart.
relay_log = relay
sync_relay_log = 1
relay_log_recovery = OFF
replica_preserve_commit_order = ON
replica_net_timeout = 4

# A clone whose donor has gone fails at once, so that another donor can be tried.
loose_clone_donor_timeout_after_network_failure = 0
`
