# Set the DaemonSet's image, and add url = "http://SERVER:4040" to the ConfigMap.
# For Kubernetes 1.30 and later. "make manifest" writes this file from the Helm chart.
apiVersion: v1
kind: Namespace
metadata:
  name: smolder
  labels:
    # No stricter level admits hostPID, a hostPath or these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: smolder
  labels:
    app.kubernetes.io/name: smolder
  namespace: smolder
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: smolder
  labels:
    app.kubernetes.io/name: smolder
  namespace: smolder
data:
  smolder.conf: |
    [smolder]
    log-format = "json"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: smolder
  labels:
    app.kubernetes.io/name: smolder
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: smolder
  labels:
    app.kubernetes.io/name: smolder
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: smolder
subjects:
  - kind: ServiceAccount
    name: smolder
    namespace: smolder
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: smolder
  labels:
    app.kubernetes.io/name: smolder
  namespace: smolder
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: smolder
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # The old pod holds the lock on the state directory, so it must go first.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: smolder
      annotations:
        checksum/settings: 96afc30479493739a5ff564093c03ce4f26b1a488d669dcb0bea48a19de61767
    spec:
      serviceAccountName: smolder
      hostPID: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: smolder
          image: smolder:0.2.0
          imagePullPolicy: IfNotPresent
          args: ["--listen=:7070"]
          env:
            - name: SMOLDER_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 7070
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
            limits:
              memory: 1Gi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            privileged: false
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SETUID
                - SETGID
                - KILL
                - SYS_RESOURCE
                - SYSLOG
                - SYS_ADMIN
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t
            # The runtime's own profile hides every process that does not share it.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: settings, mountPath: /etc/smolder, readOnly: true}
            - {name: state, mountPath: /var/lib/smolder}
            - {name: cache, mountPath: /var/cache/smolder}
      volumes:
        - name: settings
          configMap: {name: smolder}
        - name: state
          hostPath: {path: /var/lib/smolder-pod, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/cache/smolder-pod, type: DirectoryOrCreate}
