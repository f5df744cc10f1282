# Chart values that leave the certificate and the caBundle to cert-manager.
tls:
  mode: certManager
  issuerRef: {kind: Issuer, name: schedpolicy-ca}
