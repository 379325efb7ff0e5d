package order

import (
	"bytes"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/keyutil"
)

func TestOnlyANodeWithTheKeyOpensAnOrder(t *testing.T) {
	g := NewWithT(t)
	key, _ := keyutil.MakeEllipticPrivateKeyPEM()
	other, _ := keyutil.MakeEllipticPrivateKeyPEM()
	o := Order{ID: "this", Hidden: []string{"hunter2"}}
	sealed, err := o.Seal(key)
	g.Expect(string(sealed), err).NotTo(ContainSubstring("hunter2"))
	g.Expect(Open(sealed, bytes.ReplaceAll(key, []byte("\n"), []byte("\r\n")), "this")).To(Equal(o))
	g.Expect(Open(sealed, other, "this")).Error().To(MatchError(ContainSubstring("service-account key")))
	g.Expect(Open(sealed, key, "another")).Error().To(HaveOccurred())
}

func TestAFilesValuesAreHidden(t *testing.T) {
	hidden := WordsOf([]byte("kind: Policy\nsecret: c2VjcmV0/a2V5cw==\nurl: https://user:hunter2@vault:8200\n"))
	NewWithT(t).Expect(Hide(`secret: "c2VjcmV0/a2V5cw==" of kind Policy is bad for user:hunter2@vault`, hidden)).
		To(Equal(`secret: "…/…==" of kind … is bad for …:…@…`))
	hidden = WordsOf([]byte("key: |\n  first\n  second\npassword: salt&pepper\n" + `json: "third\nfourth"`))
	NewWithT(t).Expect(Hide(`"first\nsecond", "salt\u0026pepper", "third\\nfourth"`, hidden)).To(Equal(`"… …", "… …", "… …"`))
}
