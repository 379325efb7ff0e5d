package metrics

import (
	"os"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
)

func TestAlertsAndTheDashboardUseOnlyMetricsThatExist(t *testing.T) {
	g, name := NewWithT(t), regexp.MustCompile(`keelson_[a-z_]+`)
	descriptions := make(chan *prometheus.Desc, 100)
	for _, collector := range []prometheus.Collector{fleet{}, stepSeconds, rolloutSeconds, refusals, snapshotAge} {
		collector.Describe(descriptions)
	}
	close(descriptions)
	var served []string
	for description := range descriptions {
		served = append(served, name.FindString(description.String()))
	}
	ofHistogram := regexp.MustCompile(`_(bucket|count|sum)$`)
	for _, file := range []string{"../../config/prometheus/rules.yaml", "../../config/grafana/keelson.json", "../../docs/troubleshooting.md"} {
		text, err := os.ReadFile(file)
		g.Expect(name.Match(text), err).To(BeTrue(), file)
		for _, used := range name.FindAllString(string(text), -1) {
			g.Expect(served).To(ContainElement(ofHistogram.ReplaceAllString(used, "")), file)
		}
	}
}
