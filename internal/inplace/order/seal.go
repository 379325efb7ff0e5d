package order

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
)

// An Order may hold the very key with which etcd is encrypted, so the cluster only ever stores it sealed. The seal's key
// comes from the service-account key, which the manager and every control-plane node have, and the cluster's API does not.

// ServiceAccountKey is where a node has that key.
const ServiceAccountKey = Certificates + "/sa.key"

func cipherFor(serviceAccountKey []byte, id string) (cipher.AEAD, error) {
	// The node's copy can differ from the manager's in its line ends.
	block, _ := pem.Decode(serviceAccountKey)
	if block == nil {
		return nil, errors.New("the service-account key is not in PEM")
	}
	key, err := hkdf.Key(sha256.New, block.Bytes, nil, "keelson update "+id, sha256.Size)
	if err != nil {
		return nil, err
	}
	blocks, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(blocks)
}

// Seal returns an Order as the Secret holds it.
func (o Order) Seal(serviceAccountKey []byte) ([]byte, error) {
	aead, err := cipherFor(serviceAccountKey, o.ID)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(o) // Strings and numbers always marshal.
	return aead.Seal(nil, nil, text, nil), nil
}

// Open reads what Seal has returned for the Order with an ID.
func Open(sealed, serviceAccountKey []byte, id string) (o Order, _ error) {
	aead, err := cipherFor(serviceAccountKey, id)
	if err != nil {
		return o, err
	}
	text, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return o, errors.New("the node's service-account key is not the one in the management cluster")
	}
	return o, json.Unmarshal(text, &o)
}
