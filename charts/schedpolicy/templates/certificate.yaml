{{- if eq .Values.tls.mode "certManager" }}
{{- $_ := required "tls.mode certManager needs tls.issuerRef.name" .Values.tls.issuerRef.name }}
{{- $host := include "schedpolicy.host" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "schedpolicy.metadata" (list $ "webhook") }}
spec:
  secretName: {{ .Values.tls.secretName | quote }}
  {{ regexMatch "^[0-9.]+$|:" $host | ternary "ipAddresses" "dnsNames" }}: [{{ $host | quote }}]
  issuerRef: {{ toJson .Values.tls.issuerRef }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
