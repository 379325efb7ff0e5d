// Package localapply works out a server-side apply without sending it, from the schemas that every user may read.
// It runs the API server's own merge, but none of its defaults, validation or admission.
package localapply

import (
	"fmt"
	"path"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/openapi"
)

// Merger merges objects by their schemas, each of which it downloads once. It is safe for concurrent use.
type Merger struct {
	paths func() (map[string]openapi.GroupVersion, error)

	mutex   sync.Mutex
	schemas map[schema.GroupVersion]managedfields.TypeConverter
}

// New returns a Merger that has made no request yet.
func New(client openapi.Client) *Merger {
	return &Merger{paths: sync.OnceValues(client.Paths), schemas: map[schema.GroupVersion]managedfields.TypeConverter{}}
}

// Apply returns what a stored object becomes when a field manager applies an intent with force. Both must be in one
// API version, and neither is changed. The errors can quote the intent's values.
func (m *Merger) Apply(stored, intent *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	kind := intent.GroupVersionKind()
	types, err := m.schemaOf(kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	fields, err := managedfields.NewDefaultCRDFieldManager(types, oneVersion{}, unstructuredscheme.NewUnstructuredDefaulter(),
		unstructuredscheme.NewUnstructuredCreator(), kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	// Only the API server can convert what was written in another version. Those fields stay, and count as nobody's.
	stored = stored.DeepCopy()
	stored.SetManagedFields(slices.DeleteFunc(stored.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.APIVersion != intent.GetAPIVersion()
	}))
	merged, err := fields.Apply(stored, intent.DeepCopy(), manager, true)
	if err != nil {
		return nil, &MisfitError{err}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(merged)
	return &unstructured.Unstructured{Object: content}, err
}

// MisfitError says that an intent does not fit its schema, so that the API server would refuse it too.
type MisfitError struct{ error }

func (m *Merger) schemaOf(version schema.GroupVersion) (managedfields.TypeConverter, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if types, known := m.schemas[version]; known {
		return types, nil
	}
	all, err := m.paths()
	if err != nil {
		return nil, fmt.Errorf("listing the API server's schemas: %w", err)
	}
	name := path.Join("apis", version.String())
	if version.Group == "" {
		name = path.Join("api", version.Version)
	}
	if all[name] == nil {
		return nil, fmt.Errorf("the API server publishes no schema for %s: try again once its CRDs are established", version)
	}
	types, err := openapi.NewTypeConverter(somePaths{name: all[name]}, false)
	if err != nil {
		return nil, fmt.Errorf("reading the schema of %s: %w", version, err)
	}
	m.schemas[version] = types
	return types, nil
}

// somePaths is an openapi.Client that spares the download of every other group's schema.
type somePaths map[string]openapi.GroupVersion

func (p somePaths) Paths() (map[string]openapi.GroupVersion, error) { return p, nil }

// oneVersion is the runtime.ObjectConvertor for objects that all have the same version. A field manager calls no
// other method of one.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(object runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return object, nil
}
