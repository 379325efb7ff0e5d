package limit

import "strings"

// MostMessageBytes is well under the 10,240 that a v1beta1 condition takes,
// since Cluster API joins several messages into one of its own.
const MostMessageBytes = 4096

const (
	gap = " [...] "
	// tailBytes are kept of the end, because that is where a message gives the way out.
	tailBytes = MostMessageBytes / 4
	headBytes = MostMessageBytes - len(gap) - tailBytes
)

// Message returns valid UTF-8 of at most MostMessageBytes. It cuts the middle out of a text that is longer.
// Messages quote names and errors that a user can make as long as they like, and the API server refuses a whole status
// for one message that is too long.
func Message(text string) string {
	// JSON would change invalid bytes on the way, and the stored message would then never equal the wanted one.
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= MostMessageBytes {
		return text
	}
	// A cut can split a character, whose remains are dropped.
	return strings.ToValidUTF8(text[:headBytes]+gap+text[len(text)-tailBytes:], "")
}
