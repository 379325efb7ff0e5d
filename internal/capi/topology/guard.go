package topology

import (
	"context"
	"fmt"
	"sync"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/limit/confine"
)

// Guard gives up on a class once it has passed a limit for one Cluster. Each further Cluster of a fleet would cost a
// second, to learn the same. The zero value is ready for use.
type Guard struct {
	// classes has a guardedClass for each class's key.
	classes sync.Map
}

// guardedClass has a context that ends when the class is given up, and the function that ends it.
type guardedClass struct {
	trusted context.Context
	giveUp  context.CancelFunc
}

// run does a job for a Cluster. If that Cluster's class is given up, before or meanwhile, the error is a *CannotTellError.
func run[In, Out any](ctx context.Context, guard *Guard, cluster *clusterv1.Cluster, job confine.Job[In, Out], input In) (Out, error) {
	key := cluster.GetClassKey()
	trusted, giveUp := context.WithCancel(context.Background())
	first, _ := guard.classes.LoadOrStore(key, guardedClass{trusted, giveUp})
	class := first.(guardedClass)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(class.trusted, cancel)
	defer stopWatching()

	output, err := job.Run(ctx, cluster.Namespace, input)
	switch {
	case confine.IsLimit(err):
		class.giveUp()
		err = fmt.Errorf("ClusterClass %s %w: look for a loop or a growing value in its patches, naming templates and variables", key, err)
	case err != nil && class.trusted.Err() != nil:
		err = &CannotTellError{fmt.Sprintf("ClusterClass %s passed a limit for one Cluster, and was not evaluated for the others", key)}
	}
	return output, err
}
