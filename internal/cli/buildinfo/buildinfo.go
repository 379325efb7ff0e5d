// Package buildinfo says which version of Keelson a program is.
package buildinfo

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in a release build.
var release string

// Version returns the release, or else what the Go toolchain recorded of the source.
func Version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(release, recorded, "unknown")
}
