package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/policy"
)

// Wrote notes a control plane as the API server has just stored it, so that Lags can tell whether the watch has yet to bring it.
func (w *Watched) Wrote(kcp *controlplanev1.KubeadmControlPlane) {
	w.events.Lock()
	defer w.events.Unlock()
	key := client.ObjectKeyFromObject(kcp)
	w.unheard[key] = kcp.ResourceVersion
	w.forgetIfHeard(key)
}

func (w *Watched) forgetIfHeard(key types.NamespacedName) {
	version, awaited := w.unheard[key]
	if awaited && (w.controlPlanes[key] == nil || w.hasHeard(key, version)) {
		delete(w.unheard, key)
	}
}

// hasHeard takes a resourceVersion that cannot be compared for one that is still to come.
func (w *Watched) hasHeard(key types.NamespacedName, version string) bool {
	kcp := w.controlPlanes[key]
	if kcp == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(kcp.ResourceVersion, version)
	return err == nil && order >= 0
}

// Lags reports whether the Index is known to be behind on a Member of some stages, other than the asker. It goes by this
// manager's own writes, and by some control planes that have just been read from the API server.
func (w *Watched) Lags(stages []policy.Policy, asker types.NamespacedName, justRead []controlplanev1.KubeadmControlPlane) bool {
	w.events.Lock()
	defer w.events.Unlock()
	w.mu.RLock()
	defer w.mu.RUnlock()
	matters := func(key types.NamespacedName) bool {
		e := w.entries[key]
		return key != asker && (e == nil || slices.ContainsFunc(stages, func(p policy.Policy) bool { return p.Selects(e.Subject) }))
	}
	for key := range w.unheard {
		if matters(key) {
			return true
		}
	}
	for i := range justRead {
		if key := client.ObjectKeyFromObject(&justRead[i]); matters(key) && !w.hasHeard(key, justRead[i].ResourceVersion) {
			return true
		}
	}
	return false
}
