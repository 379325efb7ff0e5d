// Package encryption reads which keys an API server's EncryptionConfiguration has. A server that lacks a key cannot read
// what another has written with it. The package is small, so that keelson-node can import it too.
package encryption

import (
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

// Flag names the file.
const Flag = "encryption-provider-config"

// Keys is what one configuration has. The zero value is a server that does not encrypt.
type Keys struct {
	// writing has the first key for each group of resources, unless those are stored in the clear.
	writing, all []string
}

type configuration struct {
	Resources []struct{ Providers []provider }
}

// provider has one entry, under its kind.
type provider map[string]struct {
	// Name is that of a KMS plugin, which has no Keys.
	Name string
	Keys []struct{ Name, Secret string }
}

func (p provider) keys() (keys []string) {
	for kind, settings := range p {
		if len(settings.Keys) == 0 {
			keys = append(keys, fmt.Sprint(kind, " ", settings.Name))
		}
		for _, key := range settings.Keys {
			keys = append(keys, fmt.Sprint(kind, " ", key))
		}
	}
	return keys
}

// Read returns false for a file with which no API server starts.
func Read(content []byte) (keys Keys, ok bool) {
	var config configuration
	if yaml.Unmarshal(content, &config) != nil {
		return keys, false
	}
	for _, resource := range config.Resources {
		first := len(keys.all)
		for _, provider := range resource.Providers {
			keys.all = append(keys.all, provider.keys()...)
		}
		if len(keys.all) > first && keys.all[first] != "identity " {
			keys.writing = append(keys.writing, keys.all[first])
		}
	}
	return keys, len(keys.all) > 0
}

// CanRead reports whether a server with these keys can decrypt what one with the writer's keys stores.
func (k Keys) CanRead(writer Keys) bool {
	return !slices.ContainsFunc(writer.writing, func(key string) bool { return !slices.Contains(k.all, key) })
}
