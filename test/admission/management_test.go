package admission_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestOrdinaryClusterMayRunABlockedMinor(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		f.addLocalNode("same-name-elsewhere://")
		f.edit(version("v1.35.0")).accepted()
	})
}

func TestSelfHostedClusterIsBlockedWithNoRemoteCall(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		f.selfHost()
		var calls atomic.Int32
		f.serveAPI(func(http.ResponseWriter, *http.Request) { calls.Add(1) })

		f.edit(version("v1.35.0")).refused("spec.version", blockFlag, "self-hosted", allowVersion+"=1.35")
		f.Expect(calls.Load()).To(BeZero())
	})
}

func TestManagedManagementClusterIsBlocked(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		f.becomeManager()
		f.edit(version("v1.35.0")).refused("spec.version", blockFlag, "has Cluster API's Cluster CRD", allowVersion+"=1.35")
	})
}

func TestOverrideLiftsTheBlockForOneMinor(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		f.selfHost()
		f.edit(version("v1.35.0"), annotation(allowVersion, "1.36")).refused("spec.version", blockFlag)
		f.edit(version("v1.35.0"), annotation(allowVersion, "1.35")).warned(blockFlag, "allowed by")

		f.patch(clusters, name, annotation(allowVersion, "v1.35")).store()
		f.edit(version("v1.35.0")).warned(blockFlag, "allowed by")
	})
}

func TestClusterAlreadyOnABlockedMinorIsNotStuck(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.35.0")
		f.selfHost()
		f.edit(version("v1.35.1")).accepted()
		f.edit(replicas(5)).accepted()
		f.edit(version("v1.36.0")).accepted()
		f.allowDeletion(name)
		f.Expect(env.Client.Delete(f.t.Context(), f.storedControlPlane())).To(Succeed())
	})
}

func TestBuiltInCeilingAppliesWhereTheReleaseIsUnknown(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.37.0")
		f.edit(version("v1.38.0")).accepted()
		f.becomeManager()
		f.edit(version("v1.38.0")).refused("spec.version", "Keelson is built on, supports up to 1.37", "upgrade Cluster API and Keelson")
	})
}

func TestInstalledReleaseSetsTheCeiling(t *testing.T) {
	for _, installer := range []struct{ group, apiVersion, kind, field string }{
		{"clusterctl.cluster.x-k8s.io", "v1alpha3", "Provider", "version"},
		{"operator.cluster.x-k8s.io", "v1alpha2", "CoreProvider", "status.installedVersion"},
	} {
		t.Run(installer.kind, func(t *testing.T) {
			aloneInBothAPIs(t, func(f *fixture) {
				f.running("v1.33.4")
				f.becomeManager()
				f.installKind(installer.group, installer.apiVersion, installer.kind)
				record := &unstructured.Unstructured{Object: merged(at(installer.field, "v1.11.0"), object{
					"apiVersion": installer.group + "/" + installer.apiVersion, "kind": installer.kind,
					"metadata": object{"namespace": f.namespace, "name": "cluster-api"},
				})}
				f.Eventually(func() error { return env.Client.Create(f.t.Context(), record) }).Should(Succeed())
				f.t.Cleanup(func() { f.Expect(env.Client.Delete(context.WithoutCancel(f.t.Context()), record)).To(Succeed()) })

				f.edit(version("v1.34.3")).refused("spec.version", "Cluster API v1.11.0 supports up to 1.33", "upgrade Cluster API first")
				f.selfHost()
				f.edit(version("v1.34.3")).refused("spec.version", "Cluster API v1.11.0 supports up to 1.33", "self-hosted")

				record.Object = merged(record.Object, at(installer.field, "v1.11.1"))
				f.Expect(env.Client.Update(f.t.Context(), record)).To(Succeed())
				f.edit(version("v1.34.3")).accepted()
			})
		})
	}
}

func TestUnreachableClusterIsRefusedOnlyWhatCouldBeBlocked(t *testing.T) {
	for _, tc := range []struct{ from, to, cause string }{
		{"v1.33.4", "v1.34.3", ""},
		{"v1.34.3", "v1.35.0", blockFlag},
		{"v1.37.0", "v1.38.0", "supports up to 1.37"},
	} {
		t.Run(tc.to, func(t *testing.T) {
			inBothAPIs(t, func(f *fixture) {
				f.running(tc.from)
				f.serveAPI(http.NotFound).Close()
				if tc.cause == "" {
					f.edit(version(tc.to)).warned("did not answer")
				} else {
					f.edit(version(tc.to)).refused("spec.version", tc.cause, "could not be reached", "try again", allowVersion)
				}
			})
		})
	}
}

func TestAdmissionAnswersWithinThreeSecondsWhileAClusterHangs(t *testing.T) {
	aloneInBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		var calls atomic.Int32
		f.serveAPI(func(_ http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			<-r.Context().Done()
		})
		f.edit(version("v1.34.4")).accepted()
		f.Expect(calls.Load()).To(BeZero(), "a patch release needs no remote call")

		timed := func(r request) answer {
			start := time.Now()
			a := r.send(metav1.DryRunAll)
			f.Expect(time.Since(start)).To(BeNumerically("<", 3*time.Second))
			return a
		}
		f.Expect(timed(f.edit(version("v1.35.0"))).err).To(MatchError(ContainSubstring("could not be reached")))
		// An accepted edit also pays for its preview.
		f.Expect(timed(f.edit(version("v1.35.0"), annotation(allowVersion, "1.35"))).err).NotTo(HaveOccurred())
		f.Expect(calls.Load()).NotTo(BeZero())
	})
}
