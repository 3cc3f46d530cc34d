{{- if .Values.collection.schedule }}
{{- $collection := list . "collection" }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "forkd.metadata" $collection | nindent 2 }}
spec:
  schedule: {{ .Values.collection.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata: {{- include "forkd.podMetadata" $collection | nindent 10 }}
        spec:
          {{- include "forkd.pod" $collection | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: collection
              args: {{ concat (list "hub" "gc") .Values.collection.args | toJson }}
              {{- include "forkd.hubContainer" . | nindent 14 }}
{{- end }}
