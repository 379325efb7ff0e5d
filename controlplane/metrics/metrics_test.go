package metrics

import (
	"os"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAlertsAndTheDashboardUseOnlyMetricsThatExist(t *testing.T) {
	g, name := NewWithT(t), regexp.MustCompile(`keelson_[a-z_]+`)
	var served []string
	for _, metric := range All() {
		served = append(served, metric.Name)
	}
	ofHistogram := regexp.MustCompile(`_(bucket|count|sum)$`)
	for _, file := range []string{"../../config/prometheus/rules.yaml", "../../config/grafana/keelson.json"} {
		text, err := os.ReadFile(file)
		g.Expect(name.Match(text), err).To(BeTrue(), file)
		for _, used := range name.FindAllString(string(text), -1) {
			g.Expect(served).To(ContainElement(ofHistogram.ReplaceAllString(used, "")), file)
		}
	}
}
