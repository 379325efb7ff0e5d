package observe

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/authority"
)

// publishedAuthorities is where every API server publishes the authorities that it accepts.
var publishedAuthorities = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}

// authorityCheck is what came of comparing the Secrets that a new Machine is given with what the running cluster trusts.
type authorityCheck struct {
	// wrong and unchecked name Secrets.
	wrong, unchecked []string
}

// authorityVersions names one state of each Secret that is checked.
type authorityVersions [3]objectVersion

// checkedAuthorities leaves out etcd's, which is proven by the connection to etcd.
var checkedAuthorities = [len(authorityVersions{})]struct {
	purpose secret.Purpose
	// flag, if the API server has it, makes the cluster trust something other than the Secret on purpose.
	flag string
}{
	{secret.ClusterCA, ""},
	{secret.FrontProxyCA, "requestheader-client-ca-file"},
	{secret.ServiceAccount, "service-account-key-file"},
}

var errCheckAgain = errors.New("the answer may change while the Secrets do not")

// checkAuthorities asks the cluster again only when a Secret has changed, or while one is wrong.
func (s *State) checkAuthorities(ctx context.Context, earlier *State) {
	var versions authorityVersions
	for i, checked := range checkedAuthorities {
		if stored := s.Certificates.GetByPurpose(checked.purpose).Secret; stored != nil {
			versions[i] = objectVersion{stored.UID, stored.ResourceVersion}
		}
	}
	results := s.results
	if earlier != nil {
		results = earlier.results
	}
	check, _ := results.authorities.get(versions, func() (authorityCheck, error) {
		check, err := s.compareAuthorities(ctx)
		if len(check.wrong) > 0 {
			err = errCheckAgain
		}
		return check, err
	})
	s.Observation.Certificates.Wrong, s.Workload.UncheckedAuthorities = check.wrong, check.unchecked
}

// compareAuthorities returns an error, beside what it could compare, if the cluster failed to answer.
func (s *State) compareAuthorities(ctx context.Context) (check authorityCheck, _ error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	published := &corev1.ConfigMap{}
	publishedErr := s.Workload.Client.Get(ctx, publishedAuthorities, published)
	signingKeys, signingKeysErr := s.signingKeys(ctx)
	trusted := map[secret.Purpose][]byte{
		// The kubeconfig's authority has just verified the API server.
		secret.ClusterCA:      slices.Concat([]byte(published.Data["client-ca-file"]), []byte("\n"), s.Workload.Config.CAData),
		secret.FrontProxyCA:   []byte(published.Data["requestheader-client-ca-file"]),
		secret.ServiceAccount: signingKeys,
	}
	for _, checked := range checkedAuthorities {
		stored, name := s.Certificates.GetByPurpose(checked.purpose).KeyPair, secret.Name(s.Cluster.Name, checked.purpose)
		isTrusted, isKeyPair := authority.InBundle, checked.purpose == secret.ServiceAccount
		if isKeyPair {
			isTrusted = authority.InKeySet
		}
		switch used := trusted[checked.purpose]; {
		case stored == nil:
		case !isKeyPair && !authority.OwnsKey(stored.Cert, stored.Key):
			check.wrong = append(check.wrong, name)
		case isTrusted(stored.Cert, used):
		case len(bytes.TrimSpace(used)) == 0 || s.maySetFlag(checked.flag):
			check.unchecked = append(check.unchecked, name)
		default:
			check.wrong = append(check.wrong, name)
		}
	}
	return check, errors.Join(client.IgnoreNotFound(publishedErr), client.IgnoreNotFound(signingKeysErr))
}

// maySetFlag reports whether an API server that runs, or the next one, may have a flag: as an argument, or from a patch in a file.
func (s *State) maySetFlag(name string) bool {
	sets := func(spec *bootstrapv1.KubeadmConfigSpec) bool {
		return slices.ContainsFunc(spec.ClusterConfiguration.APIServer.ExtraArgs, func(flag bootstrapv1.Arg) bool { return flag.Name == name }) ||
			slices.ContainsFunc(spec.Files, func(file bootstrapv1.File) bool { return strings.Contains(file.Content, "--"+name) })
	}
	onMachine := func(m revision.Machine) bool { return m.Config != nil && sets(&m.Config.Spec) }
	return name != "" && (sets(&s.Effective.Spec.KubeadmConfigSpec) || slices.ContainsFunc(s.Machines, onMachine))
}

// signingKeys returns the JSON Web Key Set of the cluster's service accounts.
func (s *State) signingKeys(ctx context.Context) ([]byte, error) {
	server, err := discovery.NewDiscoveryClientForConfig(s.Workload.Config)
	if err != nil {
		return nil, err
	}
	keys, err := server.RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	return keys, nil
}

// authorityLives returns how long each certificate authority in a Secret lasts.
func (s *State) authorityLives() (lives []plan.Authority) {
	for _, purpose := range authority.Purposes {
		stored := s.Certificates.GetByPurpose(purpose)
		if stored == nil || stored.KeyPair == nil {
			continue
		}
		life, _ := s.results.lives.get(objectVersion{stored.Secret.UID, stored.Secret.ResourceVersion}, func() (plan.Authority, error) {
			from, until := authority.Validity(stored.KeyPair.Cert)
			return plan.Authority{Secret: stored.Secret.Name, Issued: from, Expires: until}, nil
		})
		lives = append(lives, life)
	}
	return lives
}
