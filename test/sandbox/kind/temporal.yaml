# Temporal's dev server, at the chart's default address. Its history lasts as long as its pod.
apiVersion: v1
kind: Namespace
metadata: {name: temporal}
---
apiVersion: v1
kind: Service
metadata: {name: temporal-frontend, namespace: temporal}
spec:
  type: NodePort
  selector: {app: temporal}
  ports:
    - {name: grpc, port: 7233, nodePort: 30233}
    - {name: ui, port: 8233, nodePort: 31233}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: temporal, namespace: temporal}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: temporal}
  template:
    metadata:
      labels: {app: temporal}
    spec:
      enableServiceLinks: false
      containers:
        - name: temporal
          image: temporalio/temporal:1.7.0
          args:
            - server
            - start-dev
            - --ip=0.0.0.0
            - --db-filename=/data/temporal.db
            - --sqlite-pragma=journal_mode=WAL
            - --sqlite-pragma=synchronous=NORMAL
            - --dynamic-config-value=history.transferProcessorMaxPollRPS=1000
            - --dynamic-config-value=history.timerProcessorMaxPollRPS=1000
            - --dynamic-config-value=system.enableActivityEagerExecution=true
            - --dynamic-config-value=history.timerProcessorMaxTimeShift="100ms"
          readinessProbe:
            tcpSocket: {port: 7233}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
