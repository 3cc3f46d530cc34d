{{- $daemon := list . "daemon" }}
{{- $own := .Values.daemon }}
{{- $devices := dict $own.devices.kvm 1 }}
{{- if $own.lazyFetch }}{{ $_ := set $devices $own.devices.fuse 1 }}{{ end }}
# No DaemonSet: `kubectl drain` passes over those, and their sandboxes would end with the node.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "forkd.metadata" $daemon | nindent 2 }}
spec:
  {{- include "forkd.rollout" $daemon | nindent 2 }}
  # In a full cluster a new pod waits until an old one has drained.
  progressDeadlineSeconds: {{ add $own.drainSeconds 600 }}
  template:
    metadata: {{- include "forkd.podMetadata" $daemon | nindent 6 }}
    spec:
      {{- include "forkd.pod" $daemon | nindent 6 }}
      # At SIGTERM the daemon moves its sandboxes to other nodes.
      terminationGracePeriodSeconds: {{ int64 $own.drainSeconds }}
      initContainers:
        # A daemon does not start without its hub. The Service takes connections once one is ready.
        - name: await-hub
          {{- include "forkd.image" . | nindent 10 }}
          command:
            - tini
            - --
            - bash
            - -c
            - until timeout 10 bash -c ":</dev/tcp/$0/8890"; do sleep 3; done
            - {{ include "forkd.hubHost" . }}
          securityContext: {{- include "forkd.noRights" . | nindent 12 }}
          resources: {{ toJson $own.resources }}
      containers:
        - name: daemon
          {{- include "forkd.image" . | nindent 10 }}
          command: [tini, --, forkd]
          args: {{ concat (list "serve" "--bind" "0.0.0.0:8889") $own.args | toJson }}
          ports:
            - { name: http, containerPort: 8889 }
          {{- include "forkd.probes" . | nindent 10 }}
          securityContext:
            {{- include "forkd.noRights" . | nindent 12 }}
            {{- if $own.lazyFetch }}
            # The FUSE mount is made in a user namespace. The runtime's default profiles forbid both steps.
            appArmorProfile: { type: Unconfined }
            {{- if $own.seccompProfile }}
            seccompProfile: { type: Localhost, localhostProfile: {{ $own.seccompProfile | quote }} }
            {{- else }}
            seccompProfile: { type: Unconfined }
            {{- end }}
            {{- end }}
          resources: {{ merge (dict "limits" $devices) (deepCopy $own.resources) | toJson }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: token, mountPath: /etc/forkd, readOnly: true }
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{ toJson $own.envFrom }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - { name: FORKD_ADVERTISE, value: "http://$(POD_IP):8889" }
            - { name: HOME, value: /data }
            - { name: FORKD_HOME, value: /data/forkd }
            - { name: FORKD_CACHE, value: /data/cache }
            - { name: FORKD_TOKEN_FILE, value: /etc/forkd/token }
            - { name: FORKD_HUB_URL, value: "http://{{ include "forkd.hubHost" . }}:8890" }
            # A file would go with the pod.
            - { name: FORKD_AUDIT_LOG, value: /dev/stdout }
            # A drain outlasts an outage of the hub or the database for so long.
            - { name: FORKD_DRAIN, value: "{{ div $own.drainSeconds 3 }}s" }
            - { name: FORKD_FETCH, value: {{ $own.lazyFetch | ternary "background" "whole" }} }
            - { name: FORKD_PRIVATE_RANGES, value: {{ join "," $own.privateRanges | quote }} }
            {{- include "forkd.secretVariable" (list . "FORKD_DATABASE" "daemon-database") | nindent 12 }}
            {{- include "forkd.secretVariable" (list . "FORKD_HUB_TOKEN" $own.hubTokenKey) | nindent 12 }}
            {{- if $own.users.enabled }}
            - { name: FORKD_USERS, value: hub }
            {{- with $own.users.sandboxes }}
            - { name: FORKD_QUOTA_SANDBOXES, value: {{ int64 . | quote }} }
            {{- end }}
            {{- with $own.users.memory }}
            - { name: FORKD_QUOTA_MEMORY, value: {{ quote . }} }
            {{- end }}
            {{- with $own.users.paused }}
            - { name: FORKD_QUOTA_PAUSED, value: {{ quote . }} }
            {{- end }}
            {{- end }}
            {{- include "forkd.variables" $own.env | indent 12 }}
