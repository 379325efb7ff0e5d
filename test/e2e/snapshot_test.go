package e2e

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// withStore starts a store, and applies a policy for it to every cluster until the test ends.
func (s story) withStore(mutate func(*v1alpha1.EtcdPolicySpec)) *lab.Store {
	s.t.Helper()
	store := s.startStore()
	policy := store.NewPolicy("etcd")
	mutate(&policy.Spec)
	s.applyPolicy(policy)
	return store
}

func (s story) startStore() *lab.Store {
	s.t.Helper()
	store, err := env.StartStore(s.ctx)
	s.must(err)
	s.t.Cleanup(func() { s.must(store.Remove(context.Background())) })
	return store
}

// applyPolicy applies a policy as Flux does, and deletes it when the test ends.
func (s story) applyPolicy(policy client.Object) {
	s.t.Helper()
	_, err := env.Kustomization("policies").Apply(s.ctx, policy)
	s.must(err)
	s.t.Cleanup(func() { s.must(env.Client.Delete(context.Background(), policy)) })
}

func (s story) takeSnapshot() v1alpha1.EtcdSnapshot {
	s.t.Helper()
	name := regexp.MustCompile(`Took snapshot (\S+)`).FindStringSubmatch(s.keelson(0, "snapshot", s.cluster.Name))
	s.Expect(name).To(gomega.HaveLen(2))
	var snapshot v1alpha1.EtcdSnapshot
	s.must(env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name[1]}, &snapshot))
	return snapshot
}

func (s story) takeScheduledSnapshot() (snapshot v1alpha1.EtcdSnapshot) {
	s.t.Helper()
	snapshot.Namespace, snapshot.GenerateName, snapshot.Spec.ClusterName = s.cluster.Namespace, s.cluster.Name+"-", s.cluster.Name
	snapshot.Annotations = map[string]string{v1alpha1.TakenForAnnotation: "schedule"}
	s.must(env.Client.Create(s.ctx, &snapshot))
	s.Eventually(func() (v1alpha1.SnapshotPhase, error) {
		err := env.Client.Get(s.ctx, client.ObjectKeyFromObject(&snapshot), &snapshot)
		return snapshot.Status.Phase, err
	}).Should(gomega.Equal(v1alpha1.SnapshotReady))
	return snapshot
}

func (s story) snapshots() (own []v1alpha1.EtcdSnapshot) {
	s.t.Helper()
	var list v1alpha1.EtcdSnapshotList
	s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace)))
	for _, snapshot := range list.Items {
		if snapshot.Spec.ClusterName == s.cluster.Name {
			own = append(own, snapshot)
		}
	}
	return own
}

func (s story) download(store *lab.Store, object string) []byte {
	s.t.Helper()
	stream, err := store.GetObject(s.ctx, lab.Bucket, object, minio.GetObjectOptions{})
	s.must(err)
	content, err := io.ReadAll(stream)
	s.must(err)
	return content
}

func (s story) upload(store *lab.Store, object string, content []byte) {
	s.t.Helper()
	_, err := store.PutObject(s.ctx, lab.Bucket, object, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	s.must(err)
}

// objectsOf returns the names of all that the bucket has of a snapshot.
func (s story) objectsOf(store *lab.Store, snapshot v1alpha1.EtcdSnapshot) (names []string) {
	s.t.Helper()
	for object := range store.ListObjectsIter(s.ctx, lab.Bucket, minio.ListObjectsOptions{Prefix: path.Dir(snapshot.Status.Object) + "/" + snapshot.Name + "."}) {
		s.must(object.Err)
		names = append(names, object.Key)
	}
	return names
}

// expectStockToolsRestore runs the commands of docs/snapshot-format.md, and looks for a key in the database that they leave.
func (s story) expectStockToolsRestore(store *lab.Store, snapshot v1alpha1.EtcdSnapshot, key string) {
	s.t.Helper()
	for _, object := range s.objectsOf(store, snapshot) {
		s.Expect(bytes.Contains(s.download(store, object), []byte(key))).To(gomega.BeFalse(), "%s is in the clear", object)
	}
	dir, search := s.t.TempDir(), []string{}
	for _, name := range []string{"age", "zstd", "etcdutl"} {
		program, err := env.Program(s.ctx, name)
		s.must(err)
		search = append(search, filepath.Dir(program))
	}
	s.must(os.WriteFile(filepath.Join(dir, "key.txt"), []byte(store.Identity), 0o600))
	s.must(os.WriteFile(filepath.Join(dir, "prod-20270104-030000.db.zst.age"), s.download(store, snapshot.Status.Object), 0o600))
	commands := exec.CommandContext(s.ctx, "/bin/sh", "-ec", documented(s.t, "snapshot-format.md", "Without Keelson"))
	commands.Dir, commands.Env = dir, []string{"PATH=" + strings.Join(search, ":")}
	out, err := commands.CombinedOutput()
	s.Expect(err).NotTo(gomega.HaveOccurred(), "%s", out)
	database, err := os.ReadFile(filepath.Join(dir, "restored", "member", "snap", "db"))
	s.Expect(bytes.Contains(database, []byte(key)), err).To(gomega.BeTrue())
}

// expectRefusals asks for each kind of restore that must not begin. All but the last have force, so only the checks stand in their way.
func (s story) expectRefusals(store *lab.Store, own, foreign v1alpha1.EtcdSnapshot) {
	recorder, err := s.cluster.Record(s.ctx)
	s.must(err)
	refused := func(name string) string {
		return s.keelson(2, "restore", s.cluster.Name, "--snapshot="+name, "--confirm="+s.cluster.Name, "--force")
	}

	whole := s.download(store, own.Status.Object)
	altered := bytes.Clone(whole)
	altered[len(altered)/2] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)/2], altered, s.download(store, foreign.Status.Object)} {
		s.upload(store, own.Status.Object, damaged)
		s.Expect(refused(own.Name)).To(gomega.MatchRegexp("Refused: No Machine was touched.*its database is (cut short or altered|not the one)"))
	}
	s.upload(store, own.Status.Object, whole)

	wrong, err := age.GenerateX25519Identity()
	s.must(err)
	s.must(store.SetIdentity(s.ctx, wrong.String()))
	s.Expect(refused(own.Name)).To(gomega.ContainSubstring("cannot be decrypted"))
	// As after a rotation, and as an editor on Windows saves it.
	s.must(store.SetIdentity(s.ctx, "\ufeff"+strings.ReplaceAll(wrong.String()+"\n"+store.Identity, "\n", "\r\n")))

	byHand := func() string {
		restore := &v1alpha1.EtcdRestore{Spec: v1alpha1.EtcdRestoreSpec{ClusterName: s.cluster.Name, Snapshot: foreign.Name, Force: true}}
		restore.Namespace, restore.GenerateName = s.cluster.Namespace, "foreign-"
		s.must(s.user.Client.Create(s.ctx, restore))
		return s.awaitRestore(restore, v1alpha1.RestoreRefused).Message
	}
	s.Expect(byHand()).To(gomega.ContainSubstring("no snapshot of that name that was taken of this cluster"))
	for _, object := range s.objectsOf(store, foreign) {
		s.upload(store, path.Join(path.Dir(own.Status.Object), path.Base(object)), s.download(store, object))
	}
	s.Expect(byHand()).To(gomega.ContainSubstring("a Cluster with another name or namespace"))

	s.Expect(s.keelson(1, "restore", s.cluster.Name, "--snapshot="+own.Name, "--confirm=another")).To(gomega.ContainSubstring("nothing was changed"))
	s.Expect(s.keelson(2, "restore", s.cluster.Name, "--snapshot="+own.Name, "--confirm="+s.cluster.Name)).To(gomega.ContainSubstring("has a quorum"))
	s.Expect(recorder.History(s.ctx)).To(gomega.HaveField("Events", gomega.BeEmpty()))
}
