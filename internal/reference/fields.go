package main

import (
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
)

func writeFields(p *page) error {
	p.say("# Fields")
	p.say("These are Keelson's own kinds, in `%s`. [`config/samples`](../../config/samples) has examples.\n"+
		"The fields of a KubeadmControlPlane are Cluster API's.", v1alpha1.GroupVersion)
	for _, plural := range []string{"rolloutpolicies", "etcdpolicies", "etcdsnapshots", "etcdrestores"} {
		var crd apiextensionsv1.CustomResourceDefinition
		file := "config/crd/bases/" + v1alpha1.GroupVersion.Group + "_" + plural + ".yaml"
		text, err := os.ReadFile(file) //nolint:gosec // The names are above.
		if err == nil {
			err = yaml.Unmarshal(text, &crd)
		}
		if err != nil {
			return err
		}
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		p.say("## %s\n\n%s", crd.Spec.Names.Kind, schema.Description)
		rows := slices.Concat(fieldsBelow("spec", schema.Properties["spec"]), fieldsBelow("status", schema.Properties["status"]))
		p.table([]string{"Field", "Type", "Meaning"}, rows)
	}
	return nil
}

func fieldsBelow(path string, schema apiextensionsv1.JSONSchemaProps) (rows [][]string) {
	if schema.Items != nil {
		return fieldsBelow(path+"[]", *schema.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		field := schema.Properties[name]
		kind := typeOf(field)
		if slices.Contains(schema.Required, name) {
			kind += ", required"
		}
		rows = append(rows, []string{code(path + "." + name), kind, strings.Replace(field.Description, name+" ", "", 1)})
		// These two have the form that they have everywhere in Kubernetes.
		if name != "conditions" && !strings.HasSuffix(name, "Selector") {
			rows = append(rows, fieldsBelow(path+"."+name, field)...)
		}
	}
	return rows
}

func typeOf(field apiextensionsv1.JSONSchemaProps) string {
	var values []string
	for _, value := range field.Enum {
		values = append(values, strings.Trim(string(value.Raw), `"`))
	}
	switch {
	case len(values) > 0:
		return code(values...)
	case field.XIntOrString:
		return "quantity"
	case field.Format == "date-time":
		return "time"
	}
	return field.Type
}
