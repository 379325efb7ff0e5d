package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/keelson/keelson/test/lab/tools"
)

var cniDirs = []string{"/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni"}

// CheckPrerequisites names all that this machine lacks for real nodes.
func CheckPrerequisites() error {
	if os.Geteuid() != 0 {
		return errors.New("real nodes need root: run again with sudo, or use simulated machines")
	}
	var missing []string
	for _, program := range []string{"containerd", "ctr", "runc", "ip", "mount", "nft", "apt-get", tools.Python} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if findCNI() == "" {
		missing = append(missing, "the CNI plugins (in "+strings.Join(cniDirs, " or ")+")")
	}
	if len(missing) > 0 {
		return fmt.Errorf("real nodes need %s; on Debian or Ubuntu: apt-get install containerd runc containernetworking-plugins iproute2 nftables python3",
			strings.Join(missing, ", "))
	}
	return nil
}

func findCNI() string {
	for _, dir := range cniDirs {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir
		}
	}
	return ""
}
