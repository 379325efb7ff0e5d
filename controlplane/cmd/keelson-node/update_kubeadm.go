package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/inplace/order"
)

// These are in the helper's own /etc, which is in memory and has nothing of the node's but copies.
const (
	workDir           = "/etc/keelson"
	kubeadmConfigFile = workDir + "/kubeadm.yaml"
	patchesCopy       = workDir + "/patches"
	renderedDir       = workDir + "/rendered"
)

// runKubeadm runs the node's kubeadm, which the Pod's PATH leads to.
func runKubeadm(ctx context.Context, env []string, args ...string) error {
	command := exec.CommandContext(ctx, "kubeadm", args...)
	var complaints bytes.Buffer
	command.Env, command.Stderr = env, &complaints
	err := command.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("the node has no kubeadm in " + os.Getenv("PATH"))
	}
	if err == nil {
		return nil
	}
	lines := slices.DeleteFunc(strings.Split(complaints.String(), "\n"), func(line string) bool {
		return line == "" || strings.HasPrefix(line, "To see the stack trace")
	})
	return fmt.Errorf("kubeadm %s fails: %s", strings.Join(args[:3], " "), strings.Join(lines[max(0, len(lines)-2):], " "))
}

// manifests has kubeadm render its Pods on a node with some files. What kubeadm took from the node at its boot, it takes
// from the manifests among those files.
func (r renderer) manifests(ctx context.Context, o order.Order, setup order.Setup, on files) (files, error) {
	server, err := podIn(on, order.APIServer)
	if err != nil {
		return nil, err
	}
	if err := r.layOut(o.Node, setup, on, server); err != nil {
		return nil, err
	}
	env := append(hostsProxy(server, o.Before), "KUBEADM_INIT_DRYRUN_DIR="+r.scratch.path(renderedDir))
	flags := []string{"--config", r.scratch.path(kubeadmConfigFile), "--dry-run"}
	for _, phase := range [][]string{{"init", "phase", "control-plane", "all"}, {"init", "phase", "etcd", "local"}} {
		if err := r.kubeadm(ctx, env, append(phase, flags...)...); err != nil {
			return nil, err
		}
	}
	rendered := files{}
	for _, component := range order.Components {
		file, err := r.scratch.read(renderedDir + "/" + component + ".yaml")
		if file != nil && component == order.Etcd {
			file.Content, err = withFirstMembers(file.Content, on)
		}
		if err != nil {
			return nil, err
		}
		// With external etcd there is no fourth Pod.
		if file != nil {
			rendered[order.ManifestOf(component)] = file
		}
	}
	if rendered[order.ManifestOf(order.APIServer)] == nil {
		return nil, errors.New("kubeadm has rendered no manifest")
	}
	return rendered, nil
}

func podIn(on files, component string) (staticPod, error) {
	if file := on[order.ManifestOf(component)]; file != nil {
		if pod, err := parseStaticPod(file.Content); err == nil {
			return pod, nil
		}
	}
	return staticPod{}, changedByOthers(order.ManifestOf(component))
}

// layOut fills the scratch directories with all that kubeadm looks at.
func (r renderer) layOut(node string, setup order.Setup, on files, server staticPod) error {
	config, err := kubeadmConfig(node, setup, server, r.scratch.path(patchesCopy))
	if err != nil {
		return err
	}
	copies := files{kubeadmConfigFile: {Content: config, Mode: 0o600}}
	for file, content := range on {
		if filepath.Dir(file) == filepath.Clean(setup.PatchesDir) {
			copies[filepath.Join(patchesCopy, filepath.Base(file))] = content
		}
		if order.Within(file, order.Certificates) || slices.Contains(kubeconfigs, file) {
			copies[file] = content
		}
	}
	dirs := []string{patchesCopy, renderedDir}
	for _, volume := range server.Spec.Volumes {
		// kubeadm mounts each directory of CAs that it finds, and names the volume after the path.
		if host := volume.HostPath; host != nil && order.Within(host.Path, "/etc") && volume.Name == strings.ReplaceAll(host.Path[1:], "/", "-") {
			dirs = append(dirs, host.Path)
		}
	}
	err = os.RemoveAll(r.scratch.path(workDir))
	for _, dir := range dirs {
		err = errors.Join(err, os.MkdirAll(r.scratch.path(dir), 0o700))
	}
	return errors.Join(err, r.scratch.writeAll(copies))
}

// kubeadmConfig adds to a ClusterConfiguration what is the node's own.
func kubeadmConfig(node string, setup order.Setup, server staticPod, patches string) ([]byte, error) {
	var cluster struct{ APIVersion string }
	address, portText, err := net.SplitHostPort(server.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"])
	port, portErr := strconv.Atoi(portText)
	if errors.Join(err, portErr, yaml.Unmarshal([]byte(setup.ClusterConfiguration), &cluster)) != nil {
		return nil, changedByOthers(order.ManifestOf(order.APIServer))
	}
	own := map[string]any{
		"apiVersion": cluster.APIVersion, "kind": "InitConfiguration", "patches": map[string]any{"directory": patches},
		"localAPIEndpoint": map[string]any{"advertiseAddress": address, "bindPort": port},
		// With a socket named, kubeadm looks for no container runtime.
		"nodeRegistration": map[string]any{"name": node, "criSocket": "unix:///unused.sock"},
	}
	if setup.HealthCheckSeconds > 0 && !strings.HasSuffix(cluster.APIVersion, "v1beta3") {
		own["timeouts"] = map[string]any{"controlPlaneComponentHealthCheck": fmt.Sprint(setup.HealthCheckSeconds, "s")}
	}
	text, err := yaml.Marshal(own)
	return fmt.Appendf(text, "---\n%s", setup.ClusterConfiguration), err
}

// hostsProxy returns the proxy settings that kubeadm had in its environment at the node's boot. Those from extraEnvs are not among them.
func hostsProxy(server staticPod, before order.Setup) (env []string) {
	var cluster struct {
		APIServer struct{ ExtraEnvs []corev1.EnvVar }
	}
	_ = yaml.Unmarshal([]byte(before.ClusterConfiguration), &cluster) // kubeadm says so if that is no configuration.
	for name, value := range server.proxySettings() {
		if slices.ContainsFunc(cluster.APIServer.ExtraEnvs, func(own corev1.EnvVar) bool { return own.Name == name }) {
			continue
		}
		env = append(env, name+"="+value)
	}
	return env
}

// withFirstMembers gives a manifest of etcd the flags with which the node's own member joined.
// They count only while its data directory is empty.
func withFirstMembers(rendered []byte, on files) ([]byte, error) {
	running, err := podIn(on, order.Etcd)
	if err != nil {
		return nil, err
	}
	var pod map[string]any
	parsed, err := parseStaticPod(rendered)
	if err = errors.Join(err, yaml.Unmarshal(rendered, &pod)); err != nil {
		return nil, errors.New("kubeadm has rendered no Pod for etcd")
	}
	isAboutMembers := func(arg string) bool {
		return strings.HasPrefix(arg, "--initial-cluster=") || strings.HasPrefix(arg, "--initial-cluster-state=")
	}
	command := parsed.first().Command
	kept := slices.DeleteFunc(slices.Clone(running.first().Command), func(arg string) bool { return !isAboutMembers(arg) })
	place := max(0, slices.IndexFunc(command, isAboutMembers))
	command = slices.Insert(slices.DeleteFunc(command, isAboutMembers), place, kept...)
	spec, _ := pod["spec"].(map[string]any)
	containers, _ := spec["containers"].([]any)
	etcd, _ := containers[0].(map[string]any)
	etcd["command"] = command
	return yaml.Marshal(pod)
}
