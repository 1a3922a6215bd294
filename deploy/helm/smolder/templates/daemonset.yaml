{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "smolder.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      {{- include "smolder.labels" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # The old pod holds the lock on the state directory, so it must go first.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "smolder.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "smolder.settings" . | sha256sum }}
        {{- if not $hasAppArmorField }}
        container.apparmor.security.beta.kubernetes.io/smolder: unconfined
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Values.name }}
      hostPID: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: smolder
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: ["--listen={{ .Values.listen.address }}:{{ .Values.listen.port }}"]
          env:
            - name: SMOLDER_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.credentialsSecret }}
            - name: CREDENTIALS_DIRECTORY
              value: /run/credentials
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.listen.port }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            privileged: false
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            {{- if not (has "SYS_ADMIN" .Values.capabilities) }}
            allowPrivilegeEscalation: false
            {{- end }}
            capabilities:
              drop: [ALL]
              add:
                {{- toYaml .Values.capabilities | nindent 16 }}
            {{- range $key := list "seccompProfile" "seLinuxOptions" }}
            {{- with get $.Values $key }}
            {{ $key }}:
              {{- toYaml . | nindent 14 }}
            {{- end }}
            {{- end }}
            {{- if $hasAppArmorField }}
            # The runtime's own profile hides every process that does not share it.
            appArmorProfile:
              type: Unconfined
            {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/smolder, readOnly: true}
            - {name: state, mountPath: /var/lib/smolder}
            - {name: cache, mountPath: /var/cache/smolder}
            {{- if .Values.credentialsSecret }}
            - {name: credentials, mountPath: /run/credentials, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ .Values.name }}}
        - name: state
          hostPath: {path: {{ .Values.hostPaths.state }}, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: {{ .Values.hostPaths.cache }}, type: DirectoryOrCreate}
        {{- with .Values.credentialsSecret }}
        - name: credentials
          secret: {secretName: {{ . }}, defaultMode: 0400}
        {{- end }}
