apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "brokerkeeper" "app.kubernetes.io/instance" .Release.Name) (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "imagePullSecrets" "priorityClassName" "terminationGracePeriodSeconds" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: brokerkeeper
          image: {{ .Values.image | quote }}
          args:
            - operator
            - --listen=0.0.0.0:8080
            - --lease-name={{ .Release.Name }}
            - {{ printf "--region=%s" .Values.region | quote }}
            - {{ printf "--owner=%s" .Values.owner | quote }}
            {{- range .Values.namespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
            {{- with .Values.selector }}
            - {{ printf "--selector=%s" . | quote }}
            {{- end }}
            {{- if not (kindIs "invalid" .Values.maxDisruptions) }}
            - --max-disruptions={{ int .Values.maxDisruptions }}
            {{- end }}
            {{- with .Values.soak }}
            - {{ printf "--soak=%v" . | quote }}
            {{- end }}
            {{- range .Values.allowedRoles }}
            - {{ printf "--allow-role=%s" . | quote }}
            {{- end }}
            {{- if .Values.selfService }}
            - {{ printf "--platform-namespaces=%s" (prepend (.Values.platformNamespaces | default list) .Release.Namespace | join ",") | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- if or .Values.notifySecret .Values.env }}
          env:
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
            {{- with .Values.notifySecret }}
            - name: BROKERKEEPER_NOTIFY
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: url}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        {{- range .Values.sidecars }}
        - {{ toJson . }}
        {{- end }}
