//go:build !linux || cgo

package confine

// capMemory leaves the limit to the watcher. A released manager is for Linux and has no cgo, under which every new thread
// would take address space for a stack and a C heap.
func capMemory() error { return nil }
