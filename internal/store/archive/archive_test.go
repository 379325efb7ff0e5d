package archive_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/store/archive"
)

func TestOnlyAWholeDatabaseComesBack(t *testing.T) {
	g, random := NewWithT(t), rand.NewChaCha8([32]byte{1})
	identity, err := age.GenerateX25519Identity()
	g.Expect(err).NotTo(HaveOccurred())
	seal := func(stream []byte) ([]byte, error) {
		var stored bytes.Buffer
		err := archive.Seal(&stored, identity.Recipient(), func(w io.Writer) error { return archive.CopyDatabase(w, bytes.NewReader(stream)) })
		return stored.Bytes(), err
	}
	open := func(stored []byte) ([]byte, error) {
		var stream bytes.Buffer
		err := archive.Open(bytes.NewReader(stored), []age.Identity{identity}, func(r io.Reader) error { return archive.CopyDatabase(&stream, r) })
		return stream.Bytes(), err
	}
	flipped := func(data []byte, at int) []byte {
		data = slices.Clone(data)
		data[at] ^= 1
		return data
	}
	// The sizes lie around that of the copy's buffer.
	for _, size := range []int{4096, 128<<10 - 33, 128<<10 - 32, 128 << 10, 1 << 20} {
		database := make([]byte, size)
		g.Expect(random.Read(database)).To(Equal(size))
		hash := sha256.Sum256(database)
		stream := slices.Concat(database, hash[:])
		stored, err := seal(stream)
		g.Expect(err).NotTo(HaveOccurred())
		opened, err := open(stored)
		g.Expect(bytes.Equal(opened, stream), err).To(BeTrue())

		for _, damaged := range [][]byte{nil, stream[:len(stream)-1], database, flipped(stream, size/2)} {
			partial, err := seal(damaged)
			g.Expect(err).To(MatchError(archive.ErrDamaged))
			_, err = open(partial)
			g.Expect(err).To(HaveOccurred())
		}
		for _, damaged := range [][]byte{stored[:len(stored)-1], stored[:len(stored)/2], flipped(stored, len(stored)/2)} {
			_, err := open(damaged)
			g.Expect(err).To(HaveOccurred())
		}
	}
}
