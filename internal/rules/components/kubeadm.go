package components

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/corefile-migration/migration"
	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	netutils "k8s.io/utils/net"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	capiversion "sigs.k8s.io/cluster-api/util/version"
)

// defaultValidityDays is how long kubeadm's certificates last unless it is told otherwise.
const defaultValidityDays = 365

var taintEffects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

// rule is a test of one value, and what to write instead of a value that fails.
type rule struct {
	takes func(value string) bool
	wants string
	// secret keeps the value out of the message.
	secret bool
}

var (
	altName = rule{wants: "an IP address or a lower-case DNS name, with no port or scheme", takes: func(v string) bool {
		return isHost(v) || len(validation.IsWildcardDNS1123Subdomain(v)) == 0
	}}
	// Kubeadm puts the API server's names in lower case itself, but not etcd's.
	serverName = rule{wants: "an IP address or a DNS name, with no port or scheme", takes: func(v string) bool {
		return altName.takes(strings.ToLower(v))
	}}
	hostAndOptionalPort = rule{wants: "a lower-case host with an optional port, and no scheme or path", takes: func(v string) bool {
		host, port, err := net.SplitHostPort(v)
		return (err != nil && isHost(v)) || (err == nil && isHost(host) && (port == "" || isPort(port)))
	}}
	hostAndPort = rule{wants: "host:port", takes: func(v string) bool {
		_, _, err := net.SplitHostPort(v)
		return err == nil
	}}
	repository = rule{wants: "a repository such as registry.example.com/kubernetes, with no scheme, tag or final slash", takes: isRepository}
	httpsURL   = rule{wants: "a URL that starts with https://", secret: true, takes: func(v string) bool {
		u, err := url.Parse(v)
		return err == nil && u.Scheme == "https"
	}}
	fileOrHTTPS = rule{wants: "a file, or a URL that starts with https://", secret: true, takes: func(v string) bool {
		u, err := url.Parse(v)
		return err == nil && (u.Scheme == "" || u.Scheme == "https")
	}}
	nodeName = rule{wants: "a DNS name", takes: func(v string) bool {
		return strings.TrimSpace(v) == "" || len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSpace(v)))) == 0
	}}
	absolutePath = rule{wants: "an absolute path", takes: path.IsAbs}
	caCertPath   = rule{wants: "an absolute path that ends in .crt", takes: regexp.MustCompile(`(?s)^/.*\.crt$`).MatchString}
	ipAddress    = rule{wants: "an IP address", takes: func(v string) bool { return netutils.ParseIPSloppy(v) != nil }}
	portNumber   = rule{wants: "a port up to 65535", takes: func(v string) bool { return v == "0" || isPort(v) }}
	token        = rule{wants: "a token of the form abcdef.0123456789abcdef", secret: true, takes: bootstraputil.IsValidBootstrapToken}
	tokenUsage   = rule{wants: "signing or authentication", takes: oneOf(bootstrapapi.KnownTokenUsages...).takes}
	tokenGroup   = rule{wants: "a group that starts with system:bootstrappers:", takes: func(v string) bool {
		return bootstraputil.ValidateBootstrapGroupName(v) == nil
	}}

	// Kubeadm passes these on as they are, and then waits in vain for a Pod or a Node that is not valid.
	volumeName  = rule{wants: "at most 63 lower-case letters, digits and dashes", takes: passes(validation.IsDNS1123Label)}
	volumeType  = oneOf("DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
	taintEffect = oneOf(taintEffects...)
	labelKey    = rule{wants: "a key such as example.com/name", takes: passes(validation.IsQualifiedName)}
	labelValue  = rule{wants: "a valid label value", takes: passes(validation.IsValidLabelValue)}
)

func oneOf(values ...string) rule {
	return rule{wants: "one of " + strings.Join(values, ", "), takes: func(v string) bool { return slices.Contains(values, v) }}
}

func passes(objections func(string) []string) func(string) bool {
	return func(v string) bool { return len(objections(v)) == 0 }
}

func isRepository(text string) bool { return reference.ReferenceRegexp.MatchString(text + "/name:tag") }

func isHost(text string) bool {
	return netutils.ParseIPSloppy(text) != nil || len(validation.IsDNS1123Subdomain(text)) == 0
}

func isPort(text string) bool { return parses(netutils.ParsePort(text, false)) }

// require applies a rule to each of a field's values that is set.
func (j *judge) require(path string, r rule, values ...string) {
	for _, value := range values {
		if value == "" || r.takes(value) {
			continue
		}
		shown := quote(value)
		if r.secret {
			shown = "this value"
		}
		j.refuseField(path, value, "kubeadm would fail on %s: write %s", shown, r.wants)
	}
}

func (j *judge) checkKubeadm() {
	j.checkClusterConfiguration(&j.Config.ClusterConfiguration)

	first, join := &j.Config.InitConfiguration, &j.Config.JoinConfiguration
	j.checkNode(initPath+".nodeRegistration", &first.NodeRegistration)
	j.checkEndpoint(initPath+".localAPIEndpoint", first.LocalAPIEndpoint)
	j.checkPhases(initPath, initPhaseClass, first.SkipPhases)
	for _, t := range first.BootstrapTokens {
		j.require(initPath+".bootstrapTokens.usages", tokenUsage, t.Usages...)
		j.require(initPath+".bootstrapTokens.groups", tokenGroup, t.Groups...)
	}

	j.checkNode(joinPath+".nodeRegistration", &join.NodeRegistration)
	if join.ControlPlane != nil {
		j.checkEndpoint(joinPath+".controlPlane.localAPIEndpoint", join.ControlPlane.LocalAPIEndpoint)
	}
	j.checkPhases(joinPath, joinPhaseClass, join.SkipPhases)
	j.require(joinPath+".caCertPath", caCertPath, join.CACertPath)
	j.require(joinPath+".discovery.tlsBootstrapToken", token, join.Discovery.TLSBootstrapToken)
	j.require(joinPath+".discovery.bootstrapToken.token", token, join.Discovery.BootstrapToken.Token)
	j.require(joinPath+".discovery.bootstrapToken.apiServerEndpoint", hostAndPort, join.Discovery.BootstrapToken.APIServerEndpoint)
	j.require(joinPath+".discovery.file.kubeConfigPath", fileOrHTTPS, join.Discovery.File.KubeConfigPath)
	if join.Discovery.File.IsDefined() && join.Discovery.BootstrapToken.IsDefined() {
		j.refuseField(joinPath+".discovery", "", "kubeadm would fail on both file and bootstrapToken: set one")
	}
}

func (j *judge) checkClusterConfiguration(cluster *bootstrapv1.ClusterConfiguration) {
	j.require(clusterPath+".controlPlaneEndpoint", hostAndOptionalPort, cluster.ControlPlaneEndpoint)
	j.require(clusterPath+".certificatesDir", absolutePath, cluster.CertificatesDir)
	j.require(clusterPath+".imageRepository", repository, cluster.ImageRepository)
	j.require(clusterPath+".dns.imageRepository", repository, cluster.DNS.ImageRepository)
	j.require(clusterPath+".apiServer.certSANs", serverName, cluster.APIServer.CertSANs...)
	j.checkVolumes(clusterPath+".apiServer", cluster.APIServer.ExtraVolumes)
	j.checkVolumes(clusterPath+".controllerManager", cluster.ControllerManager.ExtraVolumes)
	j.checkVolumes(clusterPath+".scheduler", cluster.Scheduler.ExtraVolumes)
	// Before 1.31 the bootstrap provider leaves the algorithm out.
	if minor := j.minor(); cluster.EncryptionAlgorithm == bootstrapv1.EncryptionAlgorithmECDSAP384 && minor.Minor >= 31 && minor.Minor < 34 {
		j.refuseField(clusterPath+".encryptionAlgorithm", string(cluster.EncryptionAlgorithm),
			"kubeadm knows ECDSA-P384 only from 1.34 on: choose ECDSA-P256")
	}

	local, external := &cluster.Etcd.Local, &cluster.Etcd.External
	j.require(etcdPath+".imageRepository", repository, local.ImageRepository)
	j.require(etcdPath+".dataDir", absolutePath, local.DataDir)
	j.require(etcdPath+".serverCertSANs", altName, local.ServerCertSANs...)
	j.require(etcdPath+".peerCertSANs", altName, local.PeerCertSANs...)
	j.require(clusterPath+".etcd.external.endpoints", httpsURL, external.Endpoints...)
	j.require(clusterPath+".etcd.external.caFile", absolutePath, external.CAFile)
	j.require(clusterPath+".etcd.external.certFile", absolutePath, external.CertFile)
	j.require(clusterPath+".etcd.external.keyFile", absolutePath, external.KeyFile)
}

func (j *judge) checkVolumes(component string, volumes []bootstrapv1.HostPathMount) {
	for _, volume := range volumes {
		j.require(component+".extraVolumes.name", volumeName, volume.Name)
		j.require(component+".extraVolumes.pathType", volumeType, string(volume.PathType))
	}
}

func (j *judge) checkNode(path string, node *bootstrapv1.NodeRegistrationOptions) {
	j.require(path+".name", nodeName, node.Name)
	if node.Taints != nil {
		for _, taint := range *node.Taints {
			j.require(path+".taints.key", labelKey, taint.Key)
			j.require(path+".taints.value", labelValue, taint.Value)
			j.require(path+".taints.effect", taintEffect, string(taint.Effect))
		}
	}
	isAll := func(check string) bool { return strings.EqualFold(check, "all") }
	if ignored := node.IgnorePreflightErrors; slices.ContainsFunc(ignored, isAll) && len(slices.DeleteFunc(slices.Clone(ignored), isAll)) > 0 {
		j.refuseField(path+".ignorePreflightErrors", "", `kubeadm would fail on "all" beside single checks: keep one or the other`)
	}
}

func (j *judge) checkEndpoint(path string, endpoint bootstrapv1.APIEndpoint) {
	j.require(path+".advertiseAddress", ipAddress, endpoint.AdvertiseAddress)
	j.require(path+".bindPort", portNumber, strconv.Itoa(int(endpoint.BindPort)))
}

func (j *judge) checkPhases(path string, kind class, phases []string) {
	for _, phase := range phases {
		j.checkName(release{kubeadm, j.Version}, flag{path: path + ".skipPhases"}, kind, phase)
	}
}

// checkCertificates refuses a renewal that is due as soon as a Machine has booted.
func (j *judge) checkCertificates() {
	validity := cmp.Or(j.Config.ClusterConfiguration.CertificateValidityPeriodDays, defaultValidityDays)
	if days := j.CertificatesExpiryDays; days >= validity {
		j.refuseField("rollout.before.certificatesExpiryDays", fmt.Sprint(days, " of ", validity),
			"certificates last %d days, so with %d every new Machine would be due for replacement at once: "+
				"lower it, or raise certificateValidityPeriodDays", validity, days)
	}
}

// JudgeCoreDNS objects to a move from the tag that runs to another, or returns a finding with no message. Cluster
// API's own check compares a tag only with the previous one of the spec, so it passes any first pin.
func JudgeCoreDNS(runningTag, tag string) Finding {
	target, targetErr := capiversion.ParseTolerantImageTag(tag)
	running, runningErr := capiversion.ParseTolerantImageTag(runningTag)
	if targetErr != nil || runningErr != nil {
		return Finding{}
	}
	from, to := capiversion.MajorMinorPatch(running), capiversion.MajorMinorPatch(target)
	found := Finding{Path: clusterPath + ".dns.imageTag", Subject: "coredns", value: tag}
	switch {
	case to.LT(from):
		return found.refusing("CoreDNS %s runs, and its Corefile cannot be migrated down to %s: set a tag of %[1]s or newer, or none", from, to)
	case to.GT(from) && migration.ValidUpMigration(from.String(), to.String()) != nil:
		return found.saying("Keelson cannot migrate a Corefile from CoreDNS %s to %s, so the update fails: "+
			"choose another tag, or upgrade Keelson", from, to)
	}
	return found
}
