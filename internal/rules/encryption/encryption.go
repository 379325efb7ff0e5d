// Package encryption reads which keys an API server's EncryptionConfiguration has. A server that lacks a key cannot read
// what another has written with it. The package is small, so that keelson-node can import it too.
package encryption

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// Flag names the file.
const Flag = "encryption-provider-config"

// inTheClear is the key of the identity provider, and of a resource that a configuration does not list.
const inTheClear = "identity "

// Keys has one configuration's keys by resource, the one that writes first. The zero value is a server that does not encrypt.
type Keys map[schema.GroupResource][]string

type configuration struct {
	Resources []struct {
		Resources []string
		Providers []provider
	}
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
	keys = Keys{}
	for _, entry := range config.Resources {
		for _, name := range entry.Resources {
			resource := schema.ParseGroupResource(name)
			for _, provider := range entry.Providers {
				keys[resource] = append(keys[resource], provider.keys()...)
			}
		}
	}
	return keys, len(keys) > 0
}

// of goes by the narrowest entry, as the API server does.
func (k Keys) of(resource schema.GroupResource) []string {
	for _, entry := range []schema.GroupResource{resource, {Group: resource.Group, Resource: "*"}, {Group: "*", Resource: "*"}} {
		if len(k[entry]) > 0 {
			return k[entry]
		}
	}
	return []string{inTheClear}
}

// everywhere compares two configurations for each resource that either lists.
func (k Keys) everywhere(other Keys, holds func(own, others []string) bool) bool {
	resources := slices.AppendSeq(slices.Collect(maps.Keys(k)), maps.Keys(other))
	return !slices.ContainsFunc(resources, func(resource schema.GroupResource) bool { return !holds(k.of(resource), other.of(resource)) })
}

// CanRead reports whether a server with these keys can read what one with the writer's keys stores.
func (k Keys) CanRead(writer Keys) bool {
	return k.everywhere(writer, func(own, writers []string) bool { return slices.Contains(own, writers[0]) })
}

// OnlyAddsTo reports whether a server with these keys writes as one with the earlier keys does, and reads all that it can.
func (k Keys) OnlyAddsTo(earlier Keys) bool {
	return k.everywhere(earlier, func(own, before []string) bool { return own[0] == before[0] && sets.New(own...).HasAll(before...) })
}
