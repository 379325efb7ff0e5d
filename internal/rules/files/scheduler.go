package files

import (
	"k8s.io/apimachinery/pkg/util/sets"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson/keelson/internal/rules/versions"
)

// Scheduler judges the file of the scheduler's flag config. It also reports whether that is sound, and names no kubeconfig.
func Scheduler(content []byte, minor versions.Minor) (_ Verdict, lacksKubeconfig bool) {
	v, config := verdictAt(minor), &schedulerv1.KubeSchedulerConfiguration{}
	f := format{kind: "KubeSchedulerConfiguration", versions: map[string]uint64{"kubescheduler.config.k8s.io/v1": 0}}
	if !v.decode(content, f, config) {
		return v, false
	}
	if percent := ptr.Deref(config.PercentageOfNodesToScore, 0); percent < 0 || percent > 100 {
		v.refuse("percentageOfNodesToScore is no percentage: write a number from 0 to 100")
	}
	if ptr.Deref(config.Parallelism, 1) <= 0 {
		v.refuse("parallelism lets nothing run: write a number above zero")
	}
	names := sets.New[string]()
	for i, profile := range config.Profiles {
		name := ptr.Deref(profile.SchedulerName, "")
		if len(config.Profiles) > 1 && (name == "" || names.Has(name)) {
			v.refuse("profiles[%d] has no schedulerName of its own: give each profile another", i)
		}
		names.Insert(name)
	}
	v.need("clientConnection.kubeconfig", config.ClientConnection.Kubeconfig)
	return v, config.ClientConnection.Kubeconfig == "" && len(v.Faults) == 0
}
