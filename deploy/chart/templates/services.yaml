{{- range $component, $port := dict "hub" 8890 "daemon" 8889 }}
{{- $it := list $ $component }}
---
apiVersion: v1
kind: Service
metadata: {{- include "forkd.metadata" $it | nindent 2 }}
spec:
  type: {{ (get $.Values $component).serviceType }}
  selector: {{- include "forkd.selector" $it | nindent 4 }}
  ports:
    - { name: http, port: {{ $port }}, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "forkd.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  # A pod that cannot start must not hold up the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "forkd.selector" $it | nindent 6 }}
{{- end }}
