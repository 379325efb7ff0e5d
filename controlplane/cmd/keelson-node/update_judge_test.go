package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/inplace/order"
)

func etcdWith(hostPath, more string) *order.File {
	return text(`{metadata: {name: etcd}, spec: {volumes: [{name: data, hostPath: {path: ` + hostPath + `}}],
  containers: [{volumeMounts: [{name: data, mountPath: /data}], command: [etcd, --data-dir=/data], ` + more + `}]}}`)
}

func TestWhatNoRunningNodeMayTake(t *testing.T) {
	for want, after := range map[string]*order.File{
		"data-dir":                 etcdWith("/var/lib/etcd", "args: [--data-dir=/data/empty]"),
		"wal-dir":                  etcdWith("/var/lib/etcd", "args: [--wal-dir, /wal]"),
		"ETCD_FORCE_NEW_CLUSTER":   etcdWith("/var/lib/etcd", `env: [{name: ETCD_FORCE_NEW_CLUSTER, value: "true"}]`),
		"the volume with the data": etcdWith("/mnt/empty", ""),
		"the image":                etcdWith("/var/lib/etcd", "image: newer"),
	} {
		_, err := judge([]order.FileChange{{Path: order.ManifestOf(order.Etcd), Before: etcdWith("/var/lib/etcd", ""), After: after}})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("the change is to " + want + " of etcd")))
	}
	NewWithT(t).Expect(judge([]order.FileChange{
		{Path: order.ManifestOf(order.Etcd), Before: etcdWith("/var/lib/etcd", ""), After: etcdWith("/var/lib/etcd", "args: [--quota-backend-bytes=1]")},
	})).To(BeFalse())
}

func TestTheClustersAddressIsNotMovedInPlace(t *testing.T) {
	g, manifest := NewWithT(t), order.ManifestOf("kube-vip")
	holding := func(address, image string) *order.File {
		return text(`{spec: {containers: [{image: ` + image + `, env: [{name: cp_enable, value: "true"}, {name: address, value: ` + address + `}]}]}}`)
	}
	before := holding("192.0.2.1", "old")
	g.Expect(judge([]order.FileChange{{Path: manifest, Before: before, After: holding("192.0.2.11", "old")}})).Error().To(MatchError(errMovesAddress))
	for _, change := range []order.FileChange{{Before: before, After: holding("192.0.2.1", "new")}, {Before: before}, {After: before}} {
		change.Path = manifest
		g.Expect(judge([]order.FileChange{change})).To(BeFalse())
	}
}

func TestKeysAndIssuers(t *testing.T) {
	const flag, file = "--encryption-provider-config=/config/keys.yaml", order.KubernetesDir + "/keys.yaml"
	keysFor := func(resources string, providers ...string) *order.File {
		for i, name := range providers {
			if providers[i] = "{identity: {}}"; name != "identity" {
				providers[i] = "{secretbox: {keys: [{name: k, secret: " + name + "}]}}"
			}
		}
		return text("resources: [{resources: [" + resources + "], providers: [" + strings.Join(providers, ", ") + "]}]")
	}
	keys := func(providers ...string) *order.File { return keysFor("secrets", providers...) }
	for name, c := range map[string]struct {
		before, after string
		was, is       *order.File
		oneWay        bool
		refusal       error
	}{
		"another flag":           {before: flag, after: flag + ", --v=2", was: keys("a")},
		"a first issuer":         {before: "--service-account-issuer=a", after: "--service-account-issuer=b, --service-account-issuer=a", oneWay: true},
		"encryption begins":      {before: "--v=2", after: flag, is: keys("a", "identity"), oneWay: true},
		"a new first key":        {before: flag, after: flag, was: keys("a"), is: keys("b", "a"), oneWay: true},
		"a second key":           {before: flag, after: flag, was: keys("a"), is: keys("a", "b")},
		"a second key is first":  {before: flag, after: flag, was: keys("a", "b"), is: keys("b", "a")},
		"an old key goes":        {before: flag, after: flag, was: keys("b", "a"), is: keys("b")},
		"the file is broken":     {before: flag, after: flag, was: keys("a"), is: text("resources: [")},
		"a new key is reverted":  {before: flag, after: flag, was: keys("b", "a"), is: keys("a"), refusal: errDropsKey},
		"encryption is reverted": {before: flag, after: "--v=2", was: keys("a", "identity"), refusal: errDropsKey},
		"the keys are not seen":  {before: flag, after: "--v=2", refusal: errUnseenKeys},
		"encryption has ended":   {before: flag, after: "--v=2", was: keys("identity", "a")},

		"what is in the clear is lost": {before: "--v=2", after: flag, is: keys("a"), refusal: errDropsKey},
		"encryption is about to end":   {before: flag, after: flag, was: keys("a"), is: keys("identity", "a"), oneWay: true},
		"a resource is left out":       {before: flag, after: flag, was: keysFor("secrets, configmaps", "a"), is: keys("a"), refusal: errDropsKey},
		"one more resource":            {before: flag, after: flag, was: keys("a", "identity"), is: keysFor("secrets, configmaps", "a", "identity"), oneWay: true},
		"a wildcard takes its place":   {before: flag, after: flag, was: keys("a", "identity"), is: keysFor(`"*."`, "a", "identity"), oneWay: true},
		"a narrower wildcard":          {before: flag, after: flag, was: keysFor(`"*.*"`, "a"), is: keysFor(`"*."`, "a"), refusal: errDropsKey},
	} {
		g, r := NewWithT(t), renderer{disk: disk(t.TempDir())}
		g.Expect(r.disk.write(file, c.was)).To(Succeed())
		changes := []order.FileChange{{Path: serverManifest, Before: serverWith(c.before), After: serverWith(c.after)}}
		if c.is != nil {
			changes = append(changes, order.FileChange{Path: file, Before: c.was, After: c.is})
		}
		signsAnew, err := judge(changes)
		g.Expect(err).NotTo(HaveOccurred())
		hasNewKey, refusal := r.judgeKeys(changes, order.Order{Alone: true})
		g.Expect(signsAnew || hasNewKey).To(Equal(c.oneWay), name)
		g.Expect(errors.Is(refusal, c.refusal)).To(BeTrue(), "%s: %v", name, refusal)
		_, refusal = r.judgeKeys(changes, order.Order{})
		g.Expect(errors.Is(refusal, errUnsharedKey)).To(Equal(hasNewKey), name)
		_, refusal = r.judgeKeys(changes, order.Order{OthersDiffer: true})
		waitsForOthers := slices.Contains([]string{"a second key is first", "an old key goes", "encryption has ended"}, name)
		g.Expect(errors.Is(refusal, errUnevenKeys)).To(Equal(waitsForOthers), name)
	}
}

func TestOnlyThePodsThatNeedItRestart(t *testing.T) {
	const certificate = order.Certificates + "/apiserver.crt"
	mounting := func(dir, more string) *order.File {
		return text(`{spec: {volumes: [{hostPath: {path: ` + dir + `}}], containers: [{` + more + `}]}}`)
	}
	have := files{
		serverManifest: mounting(order.Certificates, "command: [--tls-cert-file="+certificate+"]"),
		order.ManifestOf(order.ControllerManager): mounting(order.Certificates, ""),
		order.ManifestOf(order.Scheduler):         mounting("/etc/scheduler", ""),
		order.ManifestOf(order.Etcd):              mounting("/etc/etcd", ""),
		order.ManifestOf("kube-vip"):              mounting("/etc/vip", `env: [{name: cp_enable, value: "true"}, {name: address, value: 192.0.2.1}]`),
	}
	for file, want := range map[string][]string{
		certificate:               {order.APIServer, "kube-vip"},
		"/etc/scheduler/own.yaml": {order.Scheduler},
		"/etc/scheduler-2/x.yaml": {},
		"/etc/etcd/own.pem":       {order.Etcd, order.APIServer, "kube-vip"},
	} {
		wanted, restarted := maps.Clone(have), []string{}
		wanted[file] = text("new")
		changes, err := changesBetween(have, wanted, files{certificate: wanted[certificate]})
		for _, change := range slices.DeleteFunc(changes, func(c order.FileChange) bool { return c.Path == file }) {
			restarted = append(restarted, strings.TrimSuffix(strings.TrimPrefix(change.Path, order.Manifests+"/"), ".yaml"))
		}
		NewWithT(t).Expect(restarted, err).To(ConsistOf(want), file)
	}
}
