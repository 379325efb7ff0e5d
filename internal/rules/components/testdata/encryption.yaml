apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc:
      keys:
      - name: hush
        secret: aHVzaGh1c2hodXNoaHVzaA==
  - identity: {}
