# A private authority for the webhook, kept by cert-manager. Apply it before installing the chart with values.yaml.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: schedpolicy-self-signed, namespace: schedpolicy}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: schedpolicy-ca, namespace: schedpolicy}
spec:
  isCA: true
  commonName: schedpolicy CA
  secretName: schedpolicy-ca
  duration: 87600h
  # The key stays when the authority is renewed, so certificates that it has signed stay valid.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: schedpolicy-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: schedpolicy-ca, namespace: schedpolicy}
spec:
  ca: {secretName: schedpolicy-ca}
