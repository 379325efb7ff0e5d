package kubeadmconfig

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubeadmtypes "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/limit"
)

// sizeLimit is all that a ConfigMap can hold, and so all that could be written back with the aliases spelled out.
const sizeLimit = corev1.MaxSecretSize

func parse(configMap *corev1.ConfigMap) (document, error) {
	text, ok := configMap.Data[dataKey]
	if !ok {
		return nil, fmt.Errorf("it has no %s key: restore that, for example with kubeadm init phase upload-config kubeadm", dataKey)
	}
	current := document{}
	for parts := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := limit.YAML(part, sizeLimit); err != nil {
			return nil, err
		}
		var parsed document
		switch {
		case err != nil || utilyaml.Unmarshal(part, &parsed) != nil:
			return nil, fmt.Errorf("its %s is not a YAML mapping: correct it with kubectl edit", dataKey)
		case len(parsed) > 0 && len(current) > 0:
			return nil, fmt.Errorf("its %s holds more than one YAML document, and a rewrite would lose the rest: "+
				"remove them with kubectl edit", dataKey)
		case len(parsed) > 0:
			current = parsed
		}
	}
	if apiVersion := current["apiVersion"]; len(current) > 0 && apiVersion != v1beta3 && apiVersion != v1beta4 {
		return nil, fmt.Errorf("its %s is neither %s nor %s: convert it with kubeadm config migrate", dataKey, v1beta3, v1beta4)
	}
	return current, nil
}

func isBlank(configuration document) bool {
	for field, value := range configuration {
		if field != "apiVersion" && field != "kind" && !isEmpty(value) {
			return false
		}
	}
	return true
}

// encode returns a configuration as text, provided that kubeadm could decode that text.
func encode(configuration document) (string, error) {
	if text, ok := decodable(configuration); ok {
		return text, nil
	}
	// The decoder names no field, so each is tried by itself. One that fails is one of kubeadm's, and so safe to name.
	for _, field := range slices.Sorted(maps.Keys(configuration)) {
		alone := document{"apiVersion": configuration["apiVersion"], "kind": configuration["kind"], field: configuration[field]}
		if _, ok := decodable(alone); !ok {
			return "", fmt.Errorf("its %s has a value of the wrong type in %s: correct it with kubectl edit", dataKey, field)
		}
	}
	return "", fmt.Errorf("its %s is not one that kubeadm can read: correct it with kubectl edit", dataKey)
}

func decodable(configuration document) (string, bool) {
	text, err := yaml.Marshal(configuration)
	if err == nil {
		_, _, err = kubeadmtypes.UnmarshalClusterConfiguration(string(text))
	}
	return string(text), err == nil
}
