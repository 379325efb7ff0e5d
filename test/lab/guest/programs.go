package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// Main acts as the program that args[0] names.
func Main(args []string) error {
	switch name := filepath.Base(args[0]); {
	case name == "systemctl":
		return systemctl(args[1:])
	case name == "etcd":
		return etcdUnlessHeld(args)
	case name == PolicyEngine && len(args) == 2:
		return servePolicy(args[1])
	case name == "pause":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
		<-stop
		return nil
	case len(args) == 2 && os.Getpid() == 1:
		return runInit(args[0], args[1])
	case len(args) == 2 && os.Getppid() == 1 && os.Getenv(bootVariable) != "":
		return boot(args[1])
	default:
		return errors.New("only the lab starts this program, inside a node's namespaces")
	}
}

const bootVariable = "KEELSON_LAB_BOOT"

// runInit is process 1. It only reaps orphans and passes on signals, because waiting for
// any child would steal the exit statuses that the boot waits for.
func runInit(self, specFile string) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, StartKubelet, StopKubelet, Reboot)
	// The lab adds this device last, once it has put the node in its cgroups.
	for _, err := net.InterfaceByName("eth0"); err != nil; _, err = net.InterfaceByName("eth0") {
		time.Sleep(20 * time.Millisecond)
	}
	cmd := exec.Command(self, specFile)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), bootVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWCGROUP}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			if err := cmd.Process.Signal(received); err != nil {
				fmt.Fprintln(os.Stderr, "passing on a signal:", err)
			}
		}
	}()
	for {
		pid, err := syscall.Wait4(-1, nil, 0, nil)
		if pid == cmd.Process.Pid {
			return errors.New("the node has halted")
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// systemctl knows one unit, the kubelet. Were systemd-resolved called active, kubeadm would point the kubelet at it.
func systemctl(args []string) error {
	if len(args) < 2 || (args[1] != "kubelet" && args[1] != "kubelet.service") {
		if len(args) > 0 && args[0] == "is-active" {
			return errors.New("inactive")
		}
		return nil
	}
	switch args[0] {
	case "start", "restart":
		return syscall.Kill(1, StartKubelet)
	case "stop":
		return syscall.Kill(1, StopKubelet)
	case "is-active":
		fmt.Println("active")
	}
	return nil
}

func etcdUnlessHeld(args []string) error {
	hold := filepath.Join(ContainerBinDir, EtcdHold)
	for _, err := os.Stat(hold); err == nil; _, err = os.Stat(hold) {
		time.Sleep(200 * time.Millisecond)
	}
	return syscall.Exec(filepath.Join(ContainerBinDir, RealEtcd), args, os.Environ())
}
