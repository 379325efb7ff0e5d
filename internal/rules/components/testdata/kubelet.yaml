apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
maxPods: 200
cpuCFSQuotaPeriod: 50ms
featureGates:
  CustomCPUCFSQuotaPeriod: true
imageGCHighThresholdPercent: 70
imageGCLowThresholdPercent: 60
shutdownGracePeriod: 30s
shutdownGracePeriodCriticalPods: 10s
topologyManagerPolicy: best-effort
