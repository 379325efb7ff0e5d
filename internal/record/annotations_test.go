package record

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheDocsHaveTheTable(t *testing.T) {
	table := "| Annotation | On | Set by | Meaning |\n|---|---|---|---|\n"
	for _, row := range annotations {
		name := strings.TrimPrefix(row.key, "keelson.cluster.x-k8s.io/")
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, row.home.On, row.home.SetBy, row.meaning)
	}
	if page, err := os.ReadFile("../../docs/rollouts.md"); !strings.Contains(string(page), table+"\n") {
		t.Errorf("docs/rollouts.md (%v) needs this table:\n%s", err, table)
	}
}

func TestEveryAnnotationOfTheAPIHasARow(t *testing.T) {
	g := NewWithT(t)
	source, err := os.ReadFile("../../api/v1alpha1/annotations.go")
	g.Expect(err).NotTo(HaveOccurred())
	keys := regexp.MustCompile(`Annotation += "(.*)"`).FindAllStringSubmatch(string(source), -1)
	g.Expect(keys).NotTo(BeEmpty())
	for _, key := range keys {
		g.Expect(annotations).To(ContainElement(Satisfy(func(row annotation) bool { return row.key == key[1] })), key[1])
	}
}
