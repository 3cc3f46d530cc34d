{{- if .Values.metrics.podMonitors }}
{{- range $component := list "hub" "daemon" }}
{{- $it := list $ $component }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "forkd.metadata" $it | nindent 2 }}
    {{- with $.Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "forkd.selector" $it | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      {{- if eq $component "daemon" }}
      authorization:
        credentials: { name: {{ $.Values.secret | quote }}, key: daemon-token }
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "forkd.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  forkd.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
