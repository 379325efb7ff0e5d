package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab/sandbox"
)

const (
	// Bucket is the one bucket of a Store.
	Bucket = "etcd"
	// StoreSecret is in KeelsonNamespace. It has both the Store's credentials and the key to its snapshots.
	StoreSecret = "store"

	storeUser, storePassword = "lab", "lab-password"
	storeProcess             = "store"
)

// Store is SeaweedFS, a real S3 server, at an address that both the manager and real nodes reach.
type Store struct {
	*minio.Client
	// Identity is the key to the snapshots, as age-keygen writes it.
	Identity string
	lab      *Lab
}

// StartStore starts a Store with an empty Bucket. A lab has one at a time, until Remove.
func (l *Lab) StartStore(ctx context.Context) (*Store, error) {
	if l.real == nil {
		return nil, errNeedsRealNodes
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	s := &Store{Identity: fmt.Sprintf("# public key: %s\n%s\n", identity.Recipient(), identity), lab: l}
	if s.Client, err = minio.New(net.JoinHostPort(sandbox.Gateway.Addr().String(), "8333"), &minio.Options{Creds: credentials.NewStaticV4(storeUser, storePassword, ""), MaxRetries: 1}); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(s.dir(), 0o700), l.EnsureNamespace(ctx, KeelsonNamespace), s.Start(ctx)); err != nil {
		return nil, err
	}
	secret := storeSecret()
	secret.StringData = map[string]string{"AWS_ACCESS_KEY_ID": storeUser, "AWS_SECRET_ACCESS_KEY": storePassword + "\n", "identity": s.Identity}
	return s, l.Client.Create(ctx, secret)
}

func storeSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: KeelsonNamespace, Name: StoreSecret}}
}

func (s *Store) dir() string { return filepath.Join(s.lab.Dir, storeProcess) }

// Start undoes Stop, and returns once the Store takes writes.
func (s *Store) Start(ctx context.Context) error {
	weed, err := s.lab.tools.Program(ctx, "weed")
	if err != nil {
		return err
	}
	cmd := exec.Command(weed, "server", "-dir=.", "-ip="+sandbox.Gateway.Addr().String(), "-master.telemetry=false", "-master.electionTimeout=1s",
		"-master.volumeSizeLimitMB=1024", "-volume.max=64", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0")
	cmd.Dir, cmd.Env = s.dir(), []string{"AWS_ACCESS_KEY_ID=" + storeUser, "AWS_SECRET_ACCESS_KEY=" + storePassword}
	p, err := s.lab.spawn(storeProcess, cmd)
	if err != nil {
		return err
	}
	return p.WaitReady(ctx, func(ctx context.Context) error {
		if exists, _ := s.BucketExists(ctx, Bucket); !exists {
			if err := s.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}); err != nil {
				return err
			}
		}
		_, err := s.PutObject(ctx, Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		return err
	})
}

// Stop kills the Store, which keeps its data.
func (s *Store) Stop() error { return s.lab.kill(storeProcess) }

// Remove ends the Store for good.
func (s *Store) Remove(ctx context.Context) error {
	return errors.Join(s.Stop(), os.RemoveAll(s.dir()), s.lab.Client.Delete(ctx, storeSecret()))
}

// SetIdentity changes the key that the manager is given.
func (s *Store) SetIdentity(ctx context.Context, identity string) error {
	secret := storeSecret()
	secret.StringData = map[string]string{"identity": identity}
	return s.lab.Client.Patch(ctx, secret, client.MergeFrom(storeSecret()))
}

// NewPolicy returns an EtcdPolicy that saves every Cluster to the Store on demand, without creating it.
func (s *Store) NewPolicy(name string) *v1alpha1.EtcdPolicy {
	secret := v1alpha1.SecretReference{Namespace: KeelsonNamespace, Name: StoreSecret}
	return &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.EtcdPolicySpec{Snapshots: &v1alpha1.Snapshots{
		Store: v1alpha1.Store{Endpoint: s.EndpointURL().String(), Bucket: Bucket, Credentials: &secret}, EncryptionKey: secret,
	}}}
}

// Program returns the path of age, zstd, etcdctl or etcdutl.
func (l *Lab) Program(ctx context.Context, name string) (string, error) {
	if strings.HasPrefix(name, "etcd") {
		return l.tools.EtcdTool(ctx, name)
	}
	return l.tools.Program(ctx, name)
}
