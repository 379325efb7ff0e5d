package revision

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// TemplateSource names one state of a template's object. The zero value is that of a copy which an earlier release stored.
type TemplateSource struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

// WithTemplate returns the revision with a copy of the part of its template that cloning reads. The template may be nil.
func (r Revision) WithTemplate(template *unstructured.Unstructured) Revision {
	if template == nil {
		return r
	}
	r.Template = &unstructured.Unstructured{Object: map[string]any{"spec": template.DeepCopy().Object["spec"]}}
	r.Template.SetGroupVersionKind(template.GroupVersionKind())
	r.Template.SetName(template.GetName())
	r.TemplateSource = TemplateSource{UID: template.GetUID(), Generation: template.GetGeneration()}
	return r
}

// Following returns the revision with its copy brought up to date, unless someone has since given the template other content.
func (r Revision) Following(template *unstructured.Unstructured) Revision {
	if followed := r.WithTemplate(template); r.hasTemplateOf(followed) {
		return followed
	}
	return r
}

// hasTemplateOf reports whether nothing shows that a newer copy of the template has other content. An object that nobody has
// written to counts as the same even if it reads differently, as it does when its provider gains an API version or a default.
func (r Revision) hasTemplateOf(newer Revision) bool {
	if r.Template == nil || newer.Template == nil || SameTemplateContent(r, newer) {
		return true
	}
	if r.TemplateSource == (TemplateSource{}) {
		return r.Template.GroupVersionKind() != newer.Template.GroupVersionKind()
	}
	return r.TemplateSource == newer.TemplateSource
}
