package main

import (
	"os"
	"strings"

	"sigs.k8s.io/yaml"
)

// staticPod is the part of a manifest that this program reads.
type staticPod struct {
	Spec struct {
		Containers      []container
		SecurityContext user
	}
}

type container struct {
	Image           string
	Command, Args   []string
	Env             []struct{ Name, Value string }
	VolumeMounts    []struct{ Name, MountPath string }
	SecurityContext user
}

type user struct{ RunAsUser, RunAsGroup int }

func readStaticPod(path string) (pod staticPod, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return pod, err
	}
	return pod, yaml.Unmarshal(text, &pod)
}

// first returns the container that kubeadm has made.
func (p staticPod) first() container {
	if len(p.Spec.Containers) == 0 {
		return container{}
	}
	return p.Spec.Containers[0]
}

func (c container) flags() map[string]string {
	flags := map[string]string{}
	for _, arg := range append(c.Command, c.Args...) {
		flag, value, _ := strings.Cut(arg, "=")
		flags[flag] = value
	}
	return flags
}
