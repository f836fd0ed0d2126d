package objects

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

const (
	nodeProgram = "/shardwright-node"
	tlsDir      = "/etc/shardwright/tls"
	// mysqlUser is the uid and gid of the official MySQL images.
	mysqlUser = 999
	probePort = 8080
)

// podSpec is what members and gateways share: no privileges, no API token, and
// a wish for a host and zone of their own, which never keeps them from running.
func podSpec(cluster string, labels map[string]string) corev1.PodSpec {
	peers := &metav1.LabelSelector{MatchLabels: labels}
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(mysqlUser)), RunAsGroup: new(int64(mysqlUser)), FSGroup: new(int64(mysqlUser)),
			FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: peers, TopologyKey: corev1.LabelHostname}},
				{Weight: 50, PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: peers, TopologyKey: corev1.LabelTopologyZone}},
			},
		}},
		Volumes: []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: api.TLSSecret(cluster), DefaultMode: new(int32(0o440))},
		}}},
	}
}

func container(name, image string, command ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, Command: command,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

// serverContainer runs one role of shardwright-node. It has no liveness probe,
// which would end a server that is only busy or recovering.
func serverContainer(name, image string, command ...string) corev1.Container {
	c := container(name, image, append(command, "--name=$(POD_NAME)", "--pod-ip=$(POD_IP)", "--tls-dir="+tlsDir)...)
	c.Env = []corev1.EnvVar{podField("POD_NAME", "metadata.name"), podField("POD_IP", "status.podIP")}
	c.Ports = []corev1.ContainerPort{{Name: "mysql", ContainerPort: sqlPort}}
	c.VolumeMounts = []corev1.VolumeMount{{Name: "tls", MountPath: tlsDir, ReadOnly: true}}
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromInt32(probePort)}},
		PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 1,
	}
	return c
}

func podField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}
