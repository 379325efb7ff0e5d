metadata:
  annotations:
    example.com/team: hush
spec:
  containers:
  - name: kube-apiserver
    resources:
      limits:
        memory: 8Gi
    volumeMounts:
    - name: own
      mountPath: /own
  volumes:
  - name: own
    hostPath:
      path: /etc/own
