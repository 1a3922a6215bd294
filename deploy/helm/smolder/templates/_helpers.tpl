{{- define "smolder.labels" -}}
app.kubernetes.io/name: {{ .Values.name }}
{{- end }}

{{- define "smolder.metadata" -}}
name: {{ .Values.name }}
labels:
  {{- include "smolder.labels" . | nindent 2 }}
{{- end }}

{{/* The file has no escapes. Helm reads numbers as floats, which it would print as 1e+06. */}}
{{- define "smolder.value" -}}
{{- $text := kindIs "float64" . | ternary (toJson .) (toString .) }}
{{- if or (contains "\n" $text) (and (contains "\"" $text) (contains "'" $text)) }}
{{- fail (printf "settings: %q has a line break or both kinds of quote; remove one" $text) }}
{{- end }}
{{- $quote := contains "\"" $text | ternary "'" "\"" }}
{{- print $quote $text $quote }}
{{- end }}

{{- define "smolder.settings" -}}
[smolder]
{{- range $key, $value := .Values.settings }}
{{- if kindIs "map" $value }}
{{- fail (printf "settings.%s is a map; give a list, as in [env=prod]" $key) }}
{{- end }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{- if and (not (kindIs "invalid" .)) (ne (toString .) "") }}
{{ $key }} = {{ include "smolder.value" . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
