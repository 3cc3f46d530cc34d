{{/* Each takes (list $ COMPONENT), where that is hub, daemon or collection. */}}

{{- define "forkd.name" -}}
{{ (first .).Release.Name | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "forkd.selector" -}}
app.kubernetes.io/name: forkd
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "forkd.metadata" -}}
name: {{ include "forkd.name" . }}
labels:
  {{- include "forkd.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The values of the component. Collection has the hub's. */}}
{{- define "forkd.section" -}}
{{ eq (last .) "daemon" | ternary "daemon" "hub" }}
{{- end }}

{{- define "forkd.podMetadata" -}}
{{- $own := get (first .).Values (include "forkd.section" .) -}}
labels:
  {{- include "forkd.selector" . | nindent 2 }}
  {{- with $own.podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
annotations:
  # The autoscaler would otherwise keep every node that has one of these pods.
  cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: data,tmp
  {{- with $own.podAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A new pod is ready before an old one stops, so a drain has somewhere to go. */}}
{{- define "forkd.rollout" -}}
replicas: {{ (get (first .).Values (last .)).replicas }}
strategy:
  rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
selector:
  matchLabels: {{- include "forkd.selector" . | nindent 4 }}
{{- end }}

{{- define "forkd.pod" -}}
{{- $own := get (first .).Values (include "forkd.section" .) -}}
automountServiceAccountToken: false
# A Service named forkd-hub would set variables that start with FORKD_HUB_.
enableServiceLinks: false
{{- with $own.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
{{- with $own.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
  {{- with $own.kvmGroup }}
  supplementalGroups: [{{ int64 . }}]
  {{- end }}
nodeSelector: {{ merge (dict) $own.nodeSelector (dict "kubernetes.io/arch" "amd64") | toJson }}
affinity: {{ toJson $own.affinity }}
tolerations: {{ toJson $own.tolerations }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- include "forkd.selector" . | nindent 8 }}
volumes:
  - name: data
    emptyDir: {{ empty $own.diskSize | ternary (dict) (dict "sizeLimit" $own.diskSize) | toJson }}
  - { name: tmp, emptyDir: {} }
  {{- if eq (last .) "daemon" }}
  - name: token
    secret:
      secretName: {{ (first .).Values.secret | quote }}
      defaultMode: 288 # 0440
      items:
        - { key: daemon-token, path: token }
  {{- end }}
  {{- with $own.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The others take the root, or what they name. */}}

{{- define "forkd.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "Set image.repository to where you pushed the image." $image.repository -}}
image: "{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- define "forkd.hubHost" -}}
{{ include "forkd.name" (list . "hub") }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "forkd.noRights" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end }}

{{- define "forkd.probes" -}}
{{- range $name, $path := dict "startup" "/healthz" "readiness" "/readyz" "liveness" "/healthz" -}}
{{ $name }}Probe: {{ merge (dict "httpGet" (dict "path" $path "port" "http")) (get $.Values.probes $name) | toJson }}
{{ end -}}
# Requests arrive until every node has heard that the pod has left its Service.
lifecycle:
  preStop:
    sleep: { seconds: 5 }
{{- end }}

{{/* (list $ VARIABLE KEY) */}}
{{- define "forkd.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: { name: {{ (first .).Values.secret | quote }}, key: {{ last . | quote }} }
{{- end }}

{{/* A map of variables. */}}
{{- define "forkd.variables" -}}
{{- range $name, $value := . }}
- { name: {{ $name | quote }}, value: {{ $value | toString | quote }} }
{{- end }}
{{- end }}

{{/* What the hub and its collection share. It ends inside `env`. */}}
{{- define "forkd.hubContainer" -}}
{{ include "forkd.image" . }}
command: [tini, --, forkd]
securityContext: {{- include "forkd.noRights" . | nindent 2 }}
resources: {{ toJson .Values.hub.resources }}
volumeMounts:
  - { name: data, mountPath: /data }
  - { name: tmp, mountPath: /tmp }
  {{- with .Values.hub.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
envFrom: {{ toJson .Values.hub.envFrom }}
env:
  - { name: HOME, value: /data }
  - { name: FORKD_HUB_DATA, value: /data/hub }
  - name: FORKD_HUB_STORAGE
    value: {{ required "Set hub.storage to s3://BUCKET/PREFIX." .Values.hub.storage | quote }}
  {{- include "forkd.secretVariable" (list . "FORKD_HUB_DATABASE" "hub-database") | nindent 2 }}
  {{- include "forkd.variables" .Values.hub.env | indent 2 }}
{{- end }}
