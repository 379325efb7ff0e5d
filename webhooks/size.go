package webhooks

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/revision"
)

// checkSize refuses a kubeadmConfigSpec whose revision would not fit in a Secret. One that is stored already may stay
// as large as it is, so that it blocks no other edit. before is nil on a create.
func checkSize(spec *field.Path, before, after *bootstrapv1.KubeadmConfigSpec) field.ErrorList {
	size := revision.SpecSize(after)
	if size <= revision.MaxSpecSize || (before != nil && size <= revision.SpecSize(before)) {
		return nil
	}
	return field.ErrorList{field.Forbidden(spec.Child("kubeadmConfigSpec"), fmt.Sprintf(
		"it is %d KiB, and Keelson can store %d KiB of a revision: move large files into Secrets, and refer to them with contentFrom", size>>10, revision.MaxSpecSize>>10))}
}
