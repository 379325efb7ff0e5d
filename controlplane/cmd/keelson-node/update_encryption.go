package main

import (
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/inplace/order"
)

const encryptionFlag = "encryption-provider-config"

var errDropsKey = errors.New("it drops the key with which this API server encrypts, so what is stored could not be read any more: " +
	"keep that key, after the new one")

// encryption is the part of an EncryptionConfiguration that says which keys there are. Each provider has one entry, under its kind.
type encryption struct {
	Resources []struct {
		Providers []map[string]struct {
			// Name is that of a KMS plugin, which has no Keys.
			Name string
			Keys []struct{ Name, Secret string }
		}
	}
}

// keys returns the keys that data is written with, and all that it can be read with.
func (e encryption) keys() (writing, all []string) {
	for _, resource := range e.Resources {
		first := len(all)
		for _, provider := range resource.Providers {
			for kind, settings := range provider {
				if len(settings.Keys) == 0 {
					all = append(all, fmt.Sprint(kind, " ", settings.Name))
				}
				for _, key := range settings.Keys {
					all = append(all, fmt.Sprint(kind, " ", key))
				}
			}
		}
		if len(all) > first && all[first] != "identity " {
			writing = append(writing, all[first])
		}
	}
	return writing, all
}

// keepsWritingKeys fails if the new API server would lack a key that the old one writes with. That is what a revert of a new key does.
func (r renderer) keepsWritingKeys(changes []order.FileChange) error {
	before, after := files{}, files{}
	for _, change := range changes {
		before[change.Path], after[change.Path] = change.Before, change.After
	}
	was, wasKnown := r.encryptionOf(before)
	is, isKnown := r.encryptionOf(after)
	writing, _ := was.keys()
	_, kept := is.keys()
	if wasKnown && isKnown && slices.ContainsFunc(writing, func(key string) bool { return !slices.Contains(kept, key) }) {
		return errDropsKey
	}
	return nil
}

// encryptionOf reads the configuration of the API server among some changed files. It is not known if that is out of the helper's sight.
func (r renderer) encryptionOf(changed files) (config encryption, known bool) {
	server, err := podIn(changed, order.APIServer)
	if err != nil || server.flag(encryptionFlag) == "" {
		return config, err == nil
	}
	path := server.onNode(server.flag(encryptionFlag))
	file, isChanged := changed[path]
	if !isChanged {
		file, _ = r.disk.read(path) // One that cannot be read is not known.
	}
	known = file != nil && yaml.Unmarshal(file.Content, &config) == nil
	return config, known
}
