package manifest

import (
	"bytes"
	"fmt"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Kustomize returns the objects that kubectl apply -k would send. Their positions are in the output of kustomize build.
func Kustomize(dir string) ([]Document, error) {
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, fmt.Errorf("cannot build the kustomization in %s: %w: check the directory given to -k", dir, err)
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, fmt.Errorf("cannot write out the kustomization in %s: %w", dir, err)
	}
	r := reader{room: MaxBytes}
	if err := r.stream("kustomize build "+dir, bytes.NewReader(text)); err != nil {
		return nil, err
	}
	if len(r.documents) == 0 {
		return nil, fmt.Errorf("the kustomization in %s has no object: list some under resources", dir)
	}
	return r.documents, nil
}
