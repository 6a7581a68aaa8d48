{{- $name := include "berth.name" . }}
{{- $existingPlugins := (.Values.plugins.existingConfigMap).name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "scheduler") | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  # An old pod goes only once a new one has read the cluster, so a bad upgrade stops nothing.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" (list . "scheduler" .Values.podLabels) | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "berth.checksum" .) }}
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ quote $name }}
      priorityClassName: {{ .Values.priorityClassName | default (include "berth.clusterName" .) | quote }}
      {{- include "berth.podBasics" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "berth.selector" . | nindent 14 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: berth
          {{- include "berth.containerBasics" . | nindent 10 }}
          args:
            - run
            - --config=/etc/berth/config/config.yaml
            - --preset={{ .Values.preset }}
            - --listen=:8080
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.nodePool }}
            - {{ printf "--node-selector=%s" . | quote }}
            {{- end }}
            {{- range include "berth.plugins" . | fromJsonArray }}
            - {{ printf "--plugin=%s" . | quote }}
            {{- end }}
            {{- if (.Values.rebalance).enabled }}
            - --rebalance-every={{ .Values.rebalance.every }}
            {{- range $option, $value := .Values.rebalance.options }}
            - {{ printf "--rebalance-option=%s=%v" $option $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            {{- if .Values.plugins.files }}
            - {name: plugins, mountPath: /etc/berth/plugins, readOnly: true}
            {{- end }}
            {{- if $existingPlugins }}
            - {name: existing-plugins, mountPath: /etc/berth/existing-plugins, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ quote $name }}
        {{- if .Values.plugins.files }}
        - name: plugins
          configMap:
            name: {{ $name }}-plugins
        {{- end }}
        {{- with $existingPlugins }}
        - name: existing-plugins
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
