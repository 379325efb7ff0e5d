package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"
)

// metrics is one scrape, by name.
type metrics map[string]*dto.MetricFamily

func (b bench) scrape(ctx context.Context) (metrics, error) {
	return scrape(ctx, http.DefaultClient, "http://"+b.MetricsAddress(string(b.Controller())))
}

// writesServed returns how many writes the management API server has answered since it started.
func (b bench) writesServed(ctx context.Context) (total float64, err error) {
	server, err := rest.HTTPClientFor(b.RESTConfig)
	if err != nil {
		return 0, err
	}
	scraped, err := scrape(ctx, server, b.RESTConfig.Host)
	for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
		total += scraped.sum("apiserver_request_total", verb)
	}
	return total, err
}

func scrape(ctx context.Context, server *http.Client, address string) (scraped metrics, err error) {
	err = fetch(ctx, server, address+"/metrics", func(body io.Reader) (err error) {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		scraped, err = parser.TextToMetricFamilies(body)
		return err
	})
	return scraped, err
}

// sum adds up a metric's counters or gauges that have all the given label values.
func (m metrics) sum(name string, values ...string) (total float64) {
	for _, series := range m[name].GetMetric() {
		if !slices.ContainsFunc(values, func(value string) bool {
			return !slices.ContainsFunc(series.GetLabel(), func(label *dto.LabelPair) bool { return label.GetValue() == value })
		}) {
			total += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return total
}

func (m metrics) passes() float64 {
	return m.sum("controller_runtime_reconcile_total", "kubeadmcontrolplane")
}

// workloadRequests leaves out port-forwards and what goes through them, which client-go does not count.
func (b bench) workloadRequests(m metrics) float64 {
	return m.sum("rest_client_requests_total") - m.sum("rest_client_requests_total", strings.TrimPrefix(b.RESTConfig.Host, "https://"))
}

func fetch(ctx context.Context, server *http.Client, url string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A kept connection would count among the controller's sockets.
	request.Close = server == http.DefaultClient
	response, err := server.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("GET %s: %s", url, response.Status), response.Body.Close())
	}
	return errors.Join(read(response.Body), response.Body.Close())
}
