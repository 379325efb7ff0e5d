// Package archive is the form in which a snapshot is stored: etcd's stream, compressed with zstd and then encrypted with
// age. The stock programs of those names can read it. Memory does not grow with the database.
package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

// window is how far back the compressor looks. An archive that asks for more than mostWindow is refused, which bounds a reader's memory.
const window, mostWindow = 1 << 20, 8 << 20

// ErrDamaged is the answer for a database that is cut short or altered.
var ErrDamaged = errors.New("the database does not match the hash that etcd gave it")

// Seal writes what fill writes, compressed and encrypted.
func Seal(stored io.Writer, to age.Recipient, fill func(io.Writer) error) error {
	encrypted, err := age.Encrypt(stored, to)
	if err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(encrypted, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(window))
	if err != nil {
		return err
	}
	// A failure leaves the last chunk unwritten, so that what was written cannot pass for a whole archive.
	if err := fill(compressed); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return encrypted.Close()
}

// Open hands read the content of an archive. A read fails where the archive was altered or ends early.
func Open(stored io.Reader, identities []age.Identity, read func(io.Reader) error) error {
	decrypted, err := age.Decrypt(stored, identities...)
	if err != nil {
		return fmt.Errorf("it cannot be decrypted: %w", err)
	}
	content, err := zstd.NewReader(decrypted, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(mostWindow))
	if err != nil {
		return err
	}
	defer content.Close()
	return read(content)
}

// CopyDatabase copies etcd's snapshot stream, and checks the SHA-256 with which that ends.
func CopyDatabase(to io.Writer, stream io.Reader) error {
	const chunk = 128 << 10
	hash, buffered := sha256.New(), bufio.NewReaderSize(stream, chunk)
	for {
		// The last bytes seen so far may be the hash, and so stay in the buffer.
		seen, readErr := buffered.Peek(chunk)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		body := len(seen) - sha256.Size
		if body < 0 {
			return ErrDamaged
		}
		hash.Write(seen[:body])
		if readErr != nil {
			if !bytes.Equal(hash.Sum(nil), seen[body:]) {
				return ErrDamaged
			}
			_, err := to.Write(seen)
			return err
		}
		if _, err := to.Write(seen[:body]); err != nil {
			return err
		}
		if _, err := buffered.Discard(body); err != nil {
			return err
		}
	}
}
