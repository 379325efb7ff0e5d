package redact_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/redact"
)

func TestMessage(t *testing.T) {
	object := map[string]any{"spec": map[string]any{
		"files":              []any{map[string]any{"path": "/etc/app.conf", "content": "user: <admin>\npassword: \"hunter2\"\n"}},
		"extraArgs":          []any{map[string]any{"name": "oidc-secret", "value": "true"}},
		"kubeletExtraArgs":   map[string]any{"pin": int64(12345678)},
		"preKubeadmCommands": []any{"login hunter3"},
	}}
	for name, c := range map[string]struct{ message, want string }{
		"a quoted value":        {`spec.a: Invalid value: "x\"y": too short`, `spec.a: Invalid value: too short`},
		"an object, twice":      {`[a: Invalid value: {"b":"}"}: bad, c: Duplicate value: {"d":1}]`, `[a: Invalid value: bad, c: Duplicate value]`},
		"a Go dump":             {`a: Invalid value: v1.File{Content:"x"}: bad`, `a: Invalid value`},
		"a version":             {`spec.version: Invalid value: "v1.36.0": skips`, `spec.version: Invalid value: "v1.36.0": skips`},
		"a count":               {`spec.replicas: Invalid value: 2: even`, `spec.replicas: Invalid value: 2: even`},
		"no value":              {`a: Invalid value: only one may be set`, `a: Invalid value: only one may be set`},
		"an apply path":         {`conflict: .extraArgs[name="oidc-secret",value="x]y"]`, `conflict: .extraArgs[name="oidc-secret"]`},
		"an apply type error":   {`.value: expected string, got &value.valueUnstructured{Value:"x"}`, `.value: expected string`},
		"a webhook's own words": {`/etc/app.conf has password: "hunter2" and runs login hunter3`, `/etc/app.conf has (hidden) and runs (hidden)`},
		"JSON's escapes":        {`saw user: \u003cadmin\u003e\npassword: \"hunter2\"`, `saw (hidden)\n(hidden)`},
		"a short value":         {`oidc-secret is "true", which is true`, `oidc-secret is (hidden), which is true`},
		"a class's template":    {`failed to render template: "key: \"x\"\n": no such variable`, `failed to render template: no such variable`},
		"a number":              {`pin=12345678`, `pin=(hidden)`},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(redact.Message(c.message, object)).To(Equal(c.want))
		})
	}
}
