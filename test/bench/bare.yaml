# The baseline of TestCreate: servers that initialise and start, with no replication and nothing in front.
apiVersion: v1
kind: ConfigMap
metadata: {name: bare}
data:
  my.cnf: |
    [mysqld]
    datadir = /data/mysql
    socket = /data/mysqld.sock
    pid_file = /data/mysqld.pid
    tmpdir = /data
    secure_file_priv = NULL
    skip_name_resolve = ON
    loose_mysqlx = OFF
  init.sql: |
    CREATE USER IF NOT EXISTS bench;
    GRANT ALL ON first.* TO bench;
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: bare}
spec:
  replicas: REPLICAS
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: bare}}
  template:
    metadata: {labels: {app: bare}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      initContainers:
      - name: initialise
        image: mysql:8.4.2
        command: [mysqld, --defaults-file=/config/my.cnf, --initialize-insecure]
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      containers:
      - name: mysql
        image: mysql:8.4.2
        command: [mysqld, --defaults-file=/config/my.cnf, --init-file=/config/init.sql]
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
        readinessProbe: {tcpSocket: {port: 3306}, periodSeconds: 1}
      volumes:
      - {name: config, configMap: {name: bare}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
