// Package components judges what a kubeadmConfigSpec will tell kubeadm, cloud-init, etcd and the Kubernetes components,
// before a Machine boots with it. It does no I/O, so that admission, the planner and the plugin reach the same verdict.
//
// A false refusal is worse than a miss: a rule refuses only what is known to fail, and warns where it has doubts.
package components

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/files"
	"github.com/keelson/keelson/internal/rules/versions"
)

// The paths of findings, from a control plane's spec.
const (
	configPath  = "kubeadmConfigSpec"
	clusterPath = configPath + ".clusterConfiguration"
	initPath    = configPath + ".initConfiguration"
	joinPath    = configPath + ".joinConfiguration"
)

// Spec is the part of a control plane or template that is judged.
type Spec struct {
	// Config is nil only for a Machine whose KubeadmConfig is gone.
	Config *bootstrapv1.KubeadmConfigSpec
	// Version is zero for a template, which may serve any minor.
	Version                semver.Version
	CertificatesExpiryDays int32
	// Secrets gives the content of the files that come from one. Without it, those are not judged.
	Secrets files.SecretContent
}

// SpecOf returns what is judged of a control plane. One whose version does not parse is judged as a template is.
func SpecOf(kcp *controlplanev1.KubeadmControlPlane) Spec {
	spec := Spec{Config: &kcp.Spec.KubeadmConfigSpec, CertificatesExpiryDays: kcp.Spec.Rollout.Before.CertificatesExpiryDays}
	if version, err := semver.ParseTolerant(kcp.Spec.Version); err == nil {
		spec.Version = version
	}
	return spec
}

// At returns the same spec at another version.
func (s Spec) At(version semver.Version) Spec {
	s.Version = version
	return s
}

func (s Spec) minor() versions.Minor { return versions.MinorOf(s.Version) }

func (s Spec) isTemplate() bool { return s.minor() == versions.Minor{} }

// Facts is what is known of the cluster. The zero value is a cluster that has yet to boot.
type Facts struct {
	// Machines has what each control-plane Machine that has joined was built from.
	Machines []Spec
	// Etcd is the version that the oldest member has reported. It is zero if that is not known.
	Etcd semver.Version
	// CoreDNS is the tag that runs. It is empty if it is not known, or if Keelson leaves CoreDNS alone.
	CoreDNS string
	// Allowed has the names in the allow-flags annotations, and AllowedMinors those in the allow-version annotations.
	Allowed       []string
	AllowedMinors []versions.Minor
	// OwnBootstrap is true if the infrastructure provider reads the cloud-config itself, and not with cloud-init.
	OwnBootstrap bool
}

// Allowed returns the names that these sets of annotations exempt from checks.
func Allowed(annotations ...map[string]string) []string {
	var names []string
	for _, set := range annotations {
		names = append(names, strings.FieldsFunc(set[v1alpha1.AllowFlagsAnnotation], separatesNames)...)
	}
	return names
}

func separatesNames(r rune) bool { return r == ',' || r <= ' ' }

// Finding is one objection to a spec.
type Finding struct {
	// Path names the field, from the spec of the control plane or template.
	Path string
	// Subject is the flag, gate, plugin, label or field at fault, as the allow-flags annotation would name it.
	Subject string
	// Refused is true if the spec is known to fail. Any other finding is a warning.
	Refused bool
	// Message gives the cause and the way out. It holds no content of a file, and no value that could be a secret.
	Message string
	// Versioned is true if the finding depends on the Kubernetes minor.
	Versioned bool
	// value tells one faulty value of a field from another.
	value string
	// onFirstNode is true if it was found only in what the first Machine runs.
	onFirstNode bool
}

// Text returns the message, and for a refusal the way to override it.
func (f Finding) Text() string {
	if !f.Refused {
		return f.Message
	}
	return fmt.Sprintf("%s (to accept it unchecked, list %s in the annotation %s)", f.Message, quote(f.Subject), v1alpha1.AllowFlagsAnnotation)
}

// String returns the path from a control plane's root, and the text.
func (f Finding) String() string { return "spec." + f.Path + ": " + f.Text() }

// saying returns the finding with a message, as a warning.
func (f Finding) saying(format string, args ...any) Finding {
	f.Message = fmt.Sprintf(format, args...)
	return f
}

// refusing returns the finding with a message, as a refusal.
func (f Finding) refusing(format string, args ...any) Finding {
	f.Refused = true
	return f.saying(format, args...)
}

// doubting returns a refusal as a warning.
func (f Finding) doubting(because string) Finding {
	f.Refused = false
	f.Message += "; accepted because " + because
	return f
}

// InitOnly reports whether only a cluster's first Machine is affected.
func (f Finding) InitOnly() bool { return f.onFirstNode || strings.HasPrefix(f.Path, initPath) }

func (f Finding) in(list []Finding) bool {
	return slices.ContainsFunc(list, func(other Finding) bool {
		return f.Path == other.Path && f.Subject == other.Subject && f.value == other.value && (other.Refused || !f.Refused)
	})
}

// Judge returns every objection to a spec, in a fixed order.
func Judge(spec Spec, facts Facts) []Finding {
	j := newJudge(spec, facts)
	j.scripts = rewritingScripts(spec.Config)
	j.checkNodes()
	j.checkJinja()
	j.checkKubeadm()
	j.checkBootstrapData()
	j.checkEtcd()
	j.add(JudgeCoreDNS(facts.CoreDNS, spec.Config.ClusterConfiguration.DNS.ImageTag))
	j.checkCertificates()
	return j.findings
}

// JudgeEdit returns the objections that an edit brings about. What was stored, or is on a Machine already, is passed
// over, so that it blocks no unrelated edit and no step back. Only a move to a newer minor answers for the stored
// names that the minor lacks.
func JudgeEdit(before, after Spec, facts Facts) []Finding {
	findings := Judge(after, facts)
	for _, earlier := range append([]Spec{before}, facts.Machines...) {
		if len(findings) == 0 || earlier.Config == nil {
			continue
		}
		stored, upgrade := Judge(earlier, facts), after.minor().Compare(earlier.minor()) > 0
		findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.in(stored) && (!upgrade || !f.Versioned) })
	}
	if len(facts.Machines) == 0 {
		return findings
	}
	if slices.ContainsFunc(findings, Finding.InitOnly) {
		carried := Judge(before.At(after.Version), facts)
		for i, f := range findings {
			if f.Refused && f.InitOnly() && f.in(carried) {
				findings[i].Refused = false
				findings[i].Message += "; only a new cluster would fail, since a running one does not read initConfiguration"
			}
		}
	}
	return append(findings, likelyMistakes(before, after, facts)...)
}

// JudgeSteps judges an upgrade that passes through these specs, each after the one before has finished. It stops
// at the first that draws a refusal, and returns its version, or else the last one's.
func JudgeSteps(before Spec, steps []Spec, facts Facts) (findings []Finding, reached semver.Version) {
	for _, next := range steps {
		reached = next.Version
		found := JudgeEdit(before, next, facts)
		findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.in(found) })
		findings = append(findings, found...)
		if len(Refusals(found)) > 0 {
			break
		}
		if len(facts.Machines) > 0 {
			facts.Machines = []Spec{next}
			facts.Etcd = next.etcdAfter(facts.Etcd)
		}
		before = next
	}
	return findings, reached
}

// JudgeNew returns the objections to a control plane that is being created, perhaps for Machines that exist.
func JudgeNew(spec Spec, facts Facts) []Finding {
	return JudgeEdit(Spec{Config: &bootstrapv1.KubeadmConfigSpec{}, Version: spec.Version}, spec, facts)
}

// Refusals returns the findings that refuse.
func Refusals(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Refused })
}

// judge collects the findings about one spec.
type judge struct {
	Spec
	facts Facts
	// scripts has the commands and files that may rewrite the configuration on the node.
	scripts []string
	disk    *files.Disk
	// onFirstNode is true while what is judged is the first Machine's.
	onFirstNode bool
	findings    []Finding
}

func newJudge(spec Spec, facts Facts) *judge {
	return &judge{Spec: spec, facts: facts, disk: files.NewDisk(spec.Config, spec.Secrets)}
}

// add records a finding, unless the annotation exempts it or the node may not get the value as it stands.
func (j *judge) add(f Finding) {
	if f.Message == "" || j.allows(f.Subject) || j.isPlaceholder(f.value) {
		return
	}
	if f.Refused && j.mayBeRewritten(f) {
		f = f.doubting("a command or patch of this spec may rewrite it")
	}
	if f.onFirstNode = j.onFirstNode; !f.in(j.findings) {
		j.findings = append(j.findings, f)
	}
}

func (j *judge) allows(subject string) bool {
	subject = strings.TrimLeft(subject, "-")
	return subject != "" && slices.ContainsFunc(j.facts.Allowed, func(name string) bool { return strings.TrimLeft(name, "-") == subject })
}

// refuseField objects to the value of a field, which the annotation can name by the last part of its path.
func (j *judge) refuseField(path, value, format string, args ...any) {
	j.add(Finding{Path: path, Subject: path[strings.LastIndex(path, ".")+1:], value: value}.refusing(format, args...))
}

// quote makes a user's text fit for a message.
func quote(text string) string {
	const longest = 100
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "..."
	}
	return strconv.Quote(text)
}

// keyed returns the path of a list's entry. Unlike an index, the key stays the same when the list is reordered.
func keyed(path, key string) string {
	return path + "[" + strings.Trim(quote(key), `"`) + "]"
}
