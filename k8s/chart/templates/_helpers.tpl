{{- define "shardwright.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "shardwright.labels" -}}
app.kubernetes.io/name: shardwright
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
