// Package workloadconfig reads a workload cluster's kubeconfig Secret, which a tenant may have written. Every connection
// to a workload cluster starts here, so that none uses the files or the programs of the machine that makes it.
package workloadconfig

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/limit"
)

// mostBytes is what a Secret can hold. Only YAML aliases can make a kubeconfig larger.
const mostBytes = 1 << 20

// Refusal says why a kubeconfig is not used. It quotes nothing from the kubeconfig, so it is fit for a status.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ErrInvalid stands in for a parser's error, which can quote the kubeconfig.
const ErrInvalid Refusal = "its kubeconfig Secret holds no valid kubeconfig"

// Read returns the way to a cluster. Its errors are worded to follow a mention of that cluster.
func Read(ctx context.Context, management client.Reader, cluster client.ObjectKey) (*rest.Config, error) {
	stored, err := secret.Get(ctx, management, cluster, secret.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig Secret cannot be read: %w", err)
	}
	return Parse(stored.Data[secret.KubeconfigDataName])
}

// Parse refuses a kubeconfig that would use the programs or the files of the machine that reads it. Its error is a Refusal.
func Parse(data []byte) (*rest.Config, error) {
	checked, err := selfContained(data)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(checked)
	if err != nil {
		return nil, ErrInvalid
	}
	return config, nil
}

// Decode reads a kubeconfig's text, and opens nothing that it names. The result is for inspection, not for a connection.
func Decode(data []byte) (*clientcmdapi.Config, error) {
	if err := limit.YAML(data, mostBytes); err != nil {
		return nil, Refusal(fmt.Sprintf("%s, since %v", ErrInvalid, err))
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, ErrInvalid
	}
	return config, nil
}

// selfContained returns a kubeconfig of the current context alone, once that is known to need nothing outside itself.
// The check must come before client-go makes a connection's settings, since it opens the files while it does so.
// Other contexts are dropped and not refused: a kubeconfig often has one for people, who log in through a program.
func selfContained(data []byte) ([]byte, error) {
	config, err := Decode(data)
	if err != nil {
		return nil, err
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return nil, ErrInvalid
	}
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	if user == nil {
		user = clientcmdapi.NewAuthInfo()
	}
	if err := refuseLocalInputs(cluster, user); err != nil {
		return nil, err
	}
	const name = "workload"
	checked, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, ErrInvalid
	}
	return checked, nil
}

func refuseLocalInputs(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	const words = "its kubeconfig Secret sets %s, which would use a local program or file: use %s instead"
	const inlineCredentials = "token or client-certificate-data"
	for _, field := range []struct {
		isSet         bool
		name, instead string
	}{
		{cluster.CertificateAuthority != "", "certificate-authority", "certificate-authority-data"},
		{user.ClientCertificate != "", "client-certificate", "client-certificate-data"},
		{user.ClientKey != "", "client-key", "client-key-data"},
		{user.TokenFile != "", "tokenFile", "token"},
		{user.Exec != nil, "exec", inlineCredentials},
		{user.AuthProvider != nil, "auth-provider", inlineCredentials},
	} {
		if field.isSet {
			return Refusal(fmt.Sprintf(words, field.name, field.instead))
		}
	}
	return nil
}

// Secrets is the reader to give to Cluster API's ClusterCache, which parses kubeconfig Secrets by itself.
// It hands over only what Parse would use, and answers with a Refusal where Parse would.
type Secrets struct{ Management client.Reader }

// Get implements client.Reader.
func (s Secrets) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	result, isSecret := into.(*corev1.Secret)
	if !isSecret {
		return fmt.Errorf("the reader of kubeconfig Secrets was asked for a %T", into)
	}
	stored := &corev1.Secret{}
	if err := s.Management.Get(ctx, key, stored, options...); err != nil {
		return err
	}
	checked, err := selfContained(stored.Data[secret.KubeconfigDataName])
	if err != nil {
		return err
	}
	*result = *stored
	result.Data = map[string][]byte{secret.KubeconfigDataName: checked}
	return nil
}

// List implements client.Reader. It fails, so that a later ClusterCache cannot get past the check unnoticed.
func (Secrets) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	return fmt.Errorf("the reader of kubeconfig Secrets was asked for a %T", into)
}
