package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTraceTellsPassesApart(t *testing.T) {
	log := strings.ReplaceAll(`
{"ts":0,KCP:{"name":"a"},"msg":"Reconciling"}
{"ts":1,KCP:{"name":"a"},"msg":"No Machine is being replaced","reason":"Settled"}
{"ts":10,KCP:{"name":"a"},"msg":"Reconcile done, requeueing after 2s"}
{"ts":2009,KCP:{"name":"a"},"msg":"Reconciling"}
{"ts":2010,KCP:{"name":"a"},"msg":"Creating a Machine","reason":"CreateMachine"}
{"ts":2020,KCP:{"name":"a"},"msg":"Reconcile done, requeueing after 500ms"}
{"ts":2600,KCP:{"name":"b"},"msg":"Reconciling"}
{"ts":2600,"controller":"clustercache","KubeadmControlPlane":{"name":"a"},"msg":"Reconciling"}
a line of plain text
{"ts":2600,KCP:{"name":"a"},"msg":"Reconciling"}
{"ts":2610,KCP:{"name":"a"},"msg":"No Machine is being replaced","reason":"Settled"}
{"ts":9000,KCP:{"name":"a"},"msg":"Reconciling"}
`, "KCP", `"controller":"kubeadmcontrolplane","KubeadmControlPlane"`)
	NewWithT(t).Expect(readTrace(strings.NewReader(log), "https://127.0.0.1:1")).To(Equal(trace{requests: counts{}, passes: counts{
		"1. before its first new Machine, woken by a watch": 3,
		"2. in its rollout, woken by its timer":             1,
		"3. once it has settled, woken by a watch":          1,
	}}))
}

func TestTraceTellsRequestsApart(t *testing.T) {
	log := `
{"msg":"Response","verb":"GET","url":"https://127.0.0.1:1/api/v1/namespaces/default/secrets/a"}
{"msg":"Response","verb":"GET","url":"https://127.0.0.1:2/api/v1/nodes/a"}
{"msg":"Response","verb":"GET","url":"https://127.0.0.1:2/api/v1/nodes/b?timeout=10s"}
{"msg":"Response","verb":"GET","url":"https://127.0.0.1:2/api/v1/nodes?watch=true"}
{"msg":"Response","verb":"POST","url":"https://127.0.0.1:2/api/v1/namespaces/kube-system/pods/etcd-a/portforward"}
{"msg":"Response","verb":"GET","url":"https://127.0.0.1:2/readyz/etcd"}
`
	NewWithT(t).Expect(readTrace(strings.NewReader(log), "https://127.0.0.1:1")).To(Equal(trace{passes: counts{}, requests: counts{
		"get nodes": 2, "watch nodes": 1, "create pods/portforward": 1, "get /readyz/etcd": 1,
	}}))
}
