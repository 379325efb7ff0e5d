package mailbox_test

import (
	"bytes"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/store/mailbox"
)

func TestOnlyALetterWithTheKeyOpens(t *testing.T) {
	g, key := NewWithT(t), mailbox.Key("this node's")
	var word mailbox.Word
	for _, forged := range []string{"", `{"start": true}`, string(mailbox.Key("another's").Sign(mailbox.Word{Start: true}))} {
		g.Expect(key.Open(strings.NewReader(forged), &word)).To(MatchError(mailbox.ErrForeign))
	}
	g.Expect(mailbox.Key(nil).Open(bytes.NewReader(mailbox.Key(nil).Sign(word)), &word)).To(MatchError(mailbox.ErrForeign))

	g.Expect(key.Open(bytes.NewReader(key.Sign(mailbox.Receipt{Node: "a"})), &word)).To(Succeed())
	g.Expect(word.Start).To(BeFalse(), "a receipt that is copied to the word's place starts nothing")
	g.Expect(key.Open(bytes.NewReader(key.Sign(mailbox.Word{Start: true})), &word)).To(Succeed())
	g.Expect(word.Start).To(BeTrue())
}
