package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RemoveAnnotation removes one annotation, and updates obj to what is then stored. For an object's last annotation
// client.MergeFrom would send "annotations: null", which also removes any that were written after obj was read.
func RemoveAnnotation(ctx context.Context, c client.Writer, obj client.Object, key string, options ...client.PatchOption) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, key)
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch), options...)
}
