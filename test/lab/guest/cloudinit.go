package guest

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"

	"github.com/keelson/keelson/test/lab/process"
)

const seedDir = "/var/lib/cloud/seed/nocloud"

// cloudConfig has cloud-init read the seed and nothing else: it looks for no disk, and asks no metadata service.
// The modules are those that Cluster API's bootstrap data uses, but for disks and clocks, which are the host's.
const cloudConfig = `datasource_list: [NoCloud]
datasource: {NoCloud: {fs_label: null}}
network: {config: disabled}
users: []
system_info: {distro: debian}
cloud_init_modules: [bootcmd, write-files, users-groups]
cloud_config_modules: [runcmd]
cloud_final_modules: [write-files-deferred, scripts-user]
`

// startCloudInit leaves the node up whether or not the bootstrap data succeeds.
func startCloudInit(spec Spec) error {
	err := errors.Join(
		// The host may have a cloud-init of its own.
		os.RemoveAll("/etc/cloud"),
		writeText("/etc/cloud/cloud.cfg", cloudConfig),
		writeText(seedDir+"/meta-data", fmt.Sprintf("{instance-id: %[1]q, local-hostname: %[1]q}\n", spec.Name)),
		writeText(seedDir+"/user-data", string(spec.UserData)),
	)
	if err != nil {
		return err
	}
	// Under systemd each stage is a unit of its own, which runs whether or not the last has failed.
	const stages = `"$@" init --local; "$@" init; "$@" modules --mode=config; "$@" modules --mode=final`
	log.Print("running cloud-init")
	_, err = process.Start(exec.Command("sh", slices.Concat([]string{"-c", stages, "sh"}, spec.CloudInit)...), "/var/log/bootstrap.log")
	return err
}
