package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

// Each of these must fail before the download, since an init container that succeeds lets etcd start.
func TestARestoreFailsWhereEtcdWouldNotServeIt(t *testing.T) {
	run := func(flags, existing string) error {
		dir := t.TempDir()
		for name, content := range map[string]string{
			"ticket": `{"restore": "this"}`,
			"etcd.yaml": `spec: {containers: [{volumeMounts: [{name: etcd-data, mountPath: /var/lib/etcd}],
  command: [etcd, --name=a, "--initial-advertise-peer-urls=https://a:2380", ` + flags + `]}]}`,
			filepath.Join(existing, witness): "another",
		} {
			path := filepath.Join(dir, name)
			NewWithT(t).Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
			NewWithT(t).Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		}
		return restore([]string{"--ticket=" + filepath.Join(dir, "ticket"), "--manifest=" + filepath.Join(dir, "etcd.yaml"), "--data-dir=" + dir})
	}
	g := NewWithT(t)
	g.Expect(run("--data-dir=/var/lib/etcd/", "lost+found")).To(MatchError(HavePrefix("fetching the snapshot")))
	g.Expect(run("--data-dir=/var/lib/etcd", "member")).To(MatchError(ContainSubstring("an earlier etcd's data")))
	g.Expect(run("--data-dir=/var/lib/etcd/data", "lost+found")).To(MatchError(ContainSubstring("would start empty")))
	g.Expect(run("--data-dir=/var/lib/etcd, --wal-dir=/wal", "lost+found")).To(MatchError(ContainSubstring("would start empty")))
}
