package lab

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/test/lab/guest"
)

// RemoveCNI is a command for preKubeadmCommands. It leaves a real node without a CNI, so that it never turns Ready.
const RemoveCNI = "rm /etc/cni/net.d/*"

// configureKubeProxy adds to the file that only kubeadm init reads. The zeros keep kube-proxy off settings of the whole machine.
const configureKubeProxy = `printf '\n---\n%s\n' '{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",` +
	` "mode": "nftables", "oomScoreAdj": 0, "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}}'` +
	` >>/run/kubeadm/kubeadm.yaml`

// Arg returns an entry for extraArgs.
func Arg(name, value string) bootstrapv1.Arg {
	return bootstrapv1.Arg{Name: name, Value: ptr.To(value)}
}

// realControlPlaneConfig is what kubeadm needs on a real node, tuned for several control planes on few CPUs.
func realControlPlaneConfig(spec ClusterSpec) bootstrapv1.KubeadmConfigSpec {
	// Under CPU contention, a lost election or lease would look like a fault.
	patientLeases := []bootstrapv1.Arg{Arg("leader-elect-lease-duration", "20s"), Arg("leader-elect-renew-deadline", "17s")}
	var config bootstrapv1.KubeadmConfigSpec
	cluster := &config.ClusterConfiguration
	cluster.Etcd.Local.ExtraArgs = []bootstrapv1.Arg{Arg("election-timeout", "3000"), Arg("heartbeat-interval", "300")}
	cluster.Etcd.Local.ImageTag = spec.EtcdTag
	cluster.APIServer.ExtraArgs = []bootstrapv1.Arg{Arg("enable-priority-and-fairness", "false")}
	cluster.Scheduler.ExtraArgs = []bootstrapv1.Arg{Arg("leader-elect", "false")}
	cluster.ControllerManager.ExtraArgs = append(patientLeases, Arg("node-monitor-grace-period", "25s"), Arg("node-monitor-period", "2s"))
	config.InitConfiguration.NodeRegistration = realNodeRegistration()
	config.InitConfiguration.SkipPhases = []string{"addon"}
	if spec.KubeProxy {
		// There is no image of CoreDNS.
		config.InitConfiguration.SkipPhases = []string{"addon/coredns"}
		config.PreKubeadmCommands = []string{configureKubeProxy}
	}
	for _, archive := range spec.Images {
		config.PreKubeadmCommands = append(config.PreKubeadmCommands, "ctr --namespace=k8s.io images import '"+archive+"'")
	}
	config.JoinConfiguration.NodeRegistration = realNodeRegistration()
	config.InitConfiguration.Patches.Directory = guest.QuickProbesDir
	config.JoinConfiguration.Patches.Directory = guest.QuickProbesDir
	return config
}

// ignoredPreflightChecks are those that a node in namespaces cannot pass. Any other, such as a used port, fails its bootstrap.
var ignoredPreflightChecks = []string{
	// The host's kernel may publish no configuration, and may have cgroup v1, which kubeadm refuses from 1.35 on.
	"SystemVerification",
}

func realNodeRegistration() bootstrapv1.NodeRegistrationOptions {
	return bootstrapv1.NodeRegistrationOptions{IgnorePreflightErrors: slices.Clone(ignoredPreflightChecks), ImagePullPolicy: corev1.PullNever}
}
