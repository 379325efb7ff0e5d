package main

import (
	"errors"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/rules/encryption"
)

var (
	errDropsKey = harmful{errors.New("it drops a key or a resource with which this API server writes, so what is stored could not be read " +
		"any more: keep that key, or identity for what is not encrypted, after the new one")}
	errUnseenKeys = errors.New("the encryption configuration changes, and is in a directory that keelson-node does not see")
	// The helper's own reports would be among what the others cannot read.
	errUnsharedKey = errors.New("it would encrypt with a key that the other API servers lack: " +
		"to change that in place, first add the key last in the list, and then move it to the front")
	errUnevenKeys = harmful{errors.New("it moves or drops an encryption key before the last change has reached every API server: " +
		"go back to that change, and let it finish first")}
)

// judgeKeys fails for a change of the encryption keys that this node must not take, and reports whether it cannot be taken back.
func (r renderer) judgeKeys(changes []order.FileChange, o order.Order) (oneWay bool, _ error) {
	before, after := files{}, files{}
	for _, change := range changes {
		before[change.Path], after[change.Path] = change.Before, change.After
	}
	oldPath, newPath := keysPath(before), keysPath(after)
	if _, fileChanges := after[newPath]; oldPath == newPath && !fileChanges {
		return false, nil
	}
	oldFile, newFile := r.keysFile(before, oldPath), r.keysFile(after, newPath)
	if oldFile == nil || newFile == nil {
		return false, errUnseenKeys
	}
	was, _ := encryption.Read(oldFile.Content)
	is, starts := encryption.Read(newFile.Content)
	switch {
	case !starts && newPath != "":
		// The API server will say what is wrong with the file, and will have written nothing.
		return false, nil
	case !is.CanRead(was):
		return false, errDropsKey
	case !was.CanRead(is) && !o.Alone:
		return false, errUnsharedKey
	case o.OthersDiffer && !is.OnlyAddsTo(was):
		// This node's old file then says nothing of what the others can read, or write with.
		return false, errUnevenKeys
	}
	return !was.CanRead(is), nil
}

// keysPath returns where on the node the API server among some changed files has its keys. It is empty if there is no such place.
func keysPath(changed files) string {
	server, err := podIn(changed, order.APIServer)
	if err != nil || server.flag(encryption.Flag) == "" {
		return ""
	}
	return server.onNode(server.flag(encryption.Flag))
}

// keysFile returns an empty file if there is no path, and nil if the file is out of the helper's sight.
func (r renderer) keysFile(changed files, path string) *order.File {
	if path == "" {
		return &order.File{}
	}
	file, isChanged := changed[path]
	if !isChanged {
		file, _ = r.disk.read(path) // One that cannot be read is not seen.
	}
	return file
}
