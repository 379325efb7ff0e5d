package record

import (
	"os"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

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
