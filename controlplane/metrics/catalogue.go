package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Metric is one of Keelson's own, as the manual lists it.
type Metric struct {
	Name, Help string
	Labels     []string
}

var catalogue []Metric

// All returns every metric, by name.
func All() []Metric {
	return slices.SortedFunc(slices.Values(catalogue), func(a, b Metric) int { return strings.Compare(a.Name, b.Name) })
}

// listed adds a metric to the catalogue.
func listed(name, help string, labels ...string) Metric {
	catalogue = append(catalogue, Metric{name, help, labels})
	return catalogue[len(catalogue)-1]
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	m := listed(name, help, labels...)
	return prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
}

func (m Metric) histogram(buckets []float64) *prometheus.HistogramVec {
	return register.NewHistogramVec(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: buckets}, m.Labels)
}

func (m Metric) counter() *prometheus.CounterVec {
	return register.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels)
}

func (m Metric) gauge(read func() float64) prometheus.GaugeFunc {
	return register.NewGaugeFunc(prometheus.GaugeOpts{Name: m.Name, Help: m.Help}, read)
}
