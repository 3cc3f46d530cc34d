{{- $hub := list . "hub" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "forkd.metadata" $hub | nindent 2 }}
spec:
  {{- include "forkd.rollout" $hub | nindent 2 }}
  template:
    metadata: {{- include "forkd.podMetadata" $hub | nindent 6 }}
    spec:
      {{- include "forkd.pod" $hub | nindent 6 }}
      # The sleep, and then the hub's --drain.
      terminationGracePeriodSeconds: 45
      containers:
        - name: hub
          args: {{ concat (list "hub" "serve" "--bind" "0.0.0.0:8890") .Values.hub.args | toJson }}
          ports:
            - { name: http, containerPort: 8890 }
          {{- include "forkd.probes" . | nindent 10 }}
          {{- include "forkd.hubContainer" . | nindent 10 }}
            {{- include "forkd.secretVariable" (list . "FORKD_HUB_ADMIN_TOKEN" "hub-admin-token") | nindent 12 }}
