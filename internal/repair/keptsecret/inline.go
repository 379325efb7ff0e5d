package keptsecret

import (
	"context"
	"fmt"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Inline puts the content of every referenced Secret into a spec, from the copy where the original is gone.
func Inline(ctx context.Context, live client.Reader, kcp *controlplanev1.KubeadmControlPlane, spec *bootstrapv1.KubeadmConfigSpec) error {
	references := References(spec)
	set, err := ReadCopies(ctx, live, kcp, references)
	if err != nil {
		return err
	}
	for _, reference := range references {
		if err := set.ReadOriginal(ctx, live, client.ObjectKey{Namespace: kcp.Namespace, Name: reference.Secret}); err != nil {
			return err
		}
		if found := set.Find(reference); found != Present && found != OnlyKept {
			return fmt.Errorf("it needs the key %q of Secret %q, which is gone: put that back", reference.Key, reference.Secret)
		}
	}
	for i := range spec.Files {
		if file := &spec.Files[i]; file.ContentFrom.Secret.Name != "" {
			file.Content, file.ContentFrom = string(set.data(file.ContentFrom.Secret.Name)[file.ContentFrom.Secret.Key]), bootstrapv1.FileSource{}
		}
	}
	for i := range spec.Users {
		if user := &spec.Users[i]; user.PasswdFrom.Secret.Name != "" {
			user.Passwd, user.PasswdFrom = string(set.data(user.PasswdFrom.Secret.Name)[user.PasswdFrom.Secret.Key]), bootstrapv1.PasswdSource{}
		}
	}
	return nil
}
