apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: webhook}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: webhook}
spec:
  issuerRef: {kind: Issuer, name: keelson-webhook}
  secretName: keelson-webhook-service-cert
  subject: {organizations: [keelson]}
  dnsNames: [keelson-webhook-service.keelson-system.svc]
