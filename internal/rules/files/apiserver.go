package files

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverinstall "k8s.io/apiserver/pkg/apis/apiserver/install"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	apiservervalidation "k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/apis/audit"
	auditinstall "k8s.io/apiserver/pkg/apis/audit/install"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	auditvalidation "k8s.io/apiserver/pkg/apis/audit/validation"
	podsecurityscheme "k8s.io/pod-security-admission/admission/api/scheme"

	"github.com/keelson/keelson/internal/rules/versions"
)

const configGroup = "apiserver.config.k8s.io/"

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	apiserverinstall.Install(s)
	auditinstall.Install(s)
	podsecurityscheme.AddToScheme(s)
	return s
}()

// load decodes a file, and gives it the defaults and the form that Kubernetes' validation expects.
func (v *Verdict) load(content []byte, f format, external, internal runtime.Object) bool {
	if !v.decode(content, f, external) {
		return false
	}
	scheme.Default(external)
	utilruntime.Must(scheme.Convert(external, internal, nil))
	return true
}

// AuditPolicy judges the file of the flag audit-policy-file.
func AuditPolicy(content []byte, minor versions.Minor) Verdict {
	v, policy := verdictAt(minor), &audit.Policy{}
	f := format{kind: "Policy", versions: map[string]uint64{"audit.k8s.io/v1": 0}, strictSince: never, assumesKind: true}
	if !v.load(content, f, &auditv1.Policy{}, policy) {
		return v
	}
	if len(policy.Rules) == 0 {
		v.refuse("it has no rules: add one")
	}
	v.addInvalid(true, auditvalidation.ValidatePolicy(policy))
	return v
}

// Encryption judges the file of the flag encryption-provider-config. It also reports whether that needs the gate KMSv1.
func Encryption(content []byte, minor versions.Minor) (_ Verdict, needsKMSv1 bool) {
	v, config := verdictAt(minor), &apiserver.EncryptionConfiguration{}
	f := format{kind: "EncryptionConfiguration", versions: map[string]uint64{configGroup + "v1": 0}, strictSince: 31}
	if kindOf(content) == "EncryptionConfig" {
		// Kubernetes' own docs once had this form, so it still takes it.
		f.kind, f.versions = "EncryptionConfig", map[string]uint64{"v1": 0}
	}
	if !v.load(content, f, &apiserverv1.EncryptionConfiguration{}, config) {
		return v, false
	}
	// Kubernetes compares each name with every other.
	const mostNames = 500
	if slices.ContainsFunc(config.Resources, func(r apiserver.ResourceConfiguration) bool { return len(r.Resources) > mostNames }) {
		return v, false
	}
	v.addInvalid(true, apiservervalidation.ValidateEncryptionConfiguration(config, false))
	for i, resource := range config.Resources {
		for k, provider := range resource.Providers {
			if kms := provider.KMS; kms != nil {
				needsKMSv1 = needsKMSv1 || kms.APIVersion == "v1"
				v.need(fmt.Sprintf("resources[%d].providers[%d].kms.endpoint", i, k), socketOf(kms.Endpoint))
			}
		}
	}
	return v, needsKMSv1
}

// socketOf is empty for an abstract socket, which needs no mount.
func socketOf(endpoint string) string {
	if socket, isUnix := strings.CutPrefix(endpoint, "unix://"); isUnix && !strings.HasPrefix(socket, "/@") {
		return socket
	}
	return ""
}

func structured(kind string, stableSince uint64) format {
	versions := map[string]uint64{configGroup + "v1alpha1": 29, configGroup + "v1beta1": 30, configGroup + "v1": stableSince}
	return format{kind: kind, versions: versions}
}

// Anonymous is what an authentication file says of requests with no credentials.
type Anonymous struct {
	// IsSet is false if it leaves that to the flag.
	IsSet bool
	// paths are those that it allows. It is nil if that is all of them.
	paths []string
}

// Allows reports whether such a request for a path is let in.
func (a Anonymous) Allows(path string) bool { return a.paths == nil || slices.Contains(a.paths, path) }

// Authentication judges the file of the flag authentication-config.
func Authentication(content []byte, minor versions.Minor) (_ Verdict, anonymous Anonymous) {
	v, config := verdictAt(minor), &apiserver.AuthenticationConfiguration{}
	f := structured("AuthenticationConfiguration", 34)
	if len(content) > mostBytesWithCEL || !v.load(content, f, &apiserverv1.AuthenticationConfiguration{}, config) {
		return v, anonymous
	}
	// Earlier minors had fewer rules.
	v.addInvalid(!v.before(32), apiservervalidation.ValidateAuthenticationConfiguration(celSyntax{}, config, nil))
	if config.Anonymous == nil {
		return v, anonymous
	}
	if anonymous.IsSet = true; !config.Anonymous.Enabled {
		anonymous.paths = []string{}
	}
	for _, condition := range config.Anonymous.Conditions {
		anonymous.paths = append(anonymous.paths, condition.Path)
	}
	return v, anonymous
}

var authorizerTypes = sets.New("Node", "RBAC", "ABAC", "AlwaysAllow", "AlwaysDeny", "Webhook")

// Authorization judges the file of the flag authorization-config.
func Authorization(content []byte, minor versions.Minor) Verdict {
	v, config := verdictAt(minor), &apiserver.AuthorizationConfiguration{}
	f := structured("AuthorizationConfiguration", 32)
	if len(content) > mostBytesWithCEL || !v.load(content, f, &apiserverv1.AuthorizationConfiguration{}, config) {
		return v
	}
	for i, authorizer := range config.Authorizers {
		if authorizer.Webhook == nil {
			continue
		}
		// The validation would look for this file on the manager's own disk.
		if connection := &authorizer.Webhook.ConnectionInfo; connection.KubeConfigFile != nil && path.IsAbs(*connection.KubeConfigFile) {
			v.need(fmt.Sprintf("authorizers[%d].webhook.connectionInfo.kubeConfigFile", i), *connection.KubeConfigFile)
			if connection.Type == apiserver.AuthorizationWebhookConnectionInfoTypeKubeConfigFile {
				*connection = apiserver.WebhookConnectionInfo{Type: apiserver.AuthorizationWebhookConnectionInfoTypeInCluster}
			}
		}
	}
	repeatable := sets.New("Webhook")
	v.addInvalid(true, apiservervalidation.ValidateAuthorizationConfiguration(celSyntax{}, nil, config, authorizerTypes, repeatable))
	return v
}
