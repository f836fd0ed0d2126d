{{- range $component, $command := dict "worker" "worker" "watcher" "watch" }}
{{- $values := index $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "shardwright.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  replicas: {{ $values.replicas }}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      {{- include "shardwright.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "shardwright.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
    spec:
      serviceAccountName: {{ $.Release.Name }}
      enableServiceLinks: false
      # Every step is safe to repeat, so there is nothing worth waiting long for.
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with $.Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $.Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "shardwright.labels" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      containers:
        - name: {{ $component }}
          image: {{ include "shardwright.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/shardwright, {{ $command }}]
          env:
            - name: TEMPORAL_ADDRESS
              value: {{ required "temporal.address must be set" $.Values.temporal.address | quote }}
            - name: TEMPORAL_NAMESPACE
              value: {{ required "temporal.namespace must be set" $.Values.temporal.namespace | quote }}
            - name: SHARDWRIGHT_NODE_IMAGE
              value: {{ $.Values.nodeImage | default (include "shardwright.image" $) | quote }}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
          # A minute of silence: enough to tell a frozen process from one on a starved machine.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
