package objects

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/gateway/config"
	"github.com/shardwright/shardwright/internal/metadb"
	"github.com/shardwright/shardwright/internal/mysql"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

const (
	sqlPort    = mysql.Port
	configDir  = "/etc/shardwright/config"
	configFile = "gateway.json"
)

// Endpoint is the SQL Service and the gateways behind it, for a cluster's accepted spec.
func Endpoint(cluster *api.SQLCluster) []client.Object {
	name := api.GatewayName(cluster.Name)
	return []client.Object{
		gatewayConfig(cluster), sqlService(cluster), gatewayDeployment(cluster),
		budget(clusterChild(cluster, name), GatewayLabels(cluster.Name), 1),
	}
}

// Settings are what gateways follow of a cluster's accepted spec.
func Settings(cluster *api.SQLCluster) metadb.Settings {
	spec := cluster.Status.Accepted.Spec
	settings := metadb.Settings{
		Locked: spec.Locked, AuditLog: spec.Gateway.AuditLog,
		MaxConnections: int(spec.Gateway.MaxConnections), Colocate: Groups(spec),
	}
	if spec.Storage.Nodes < cluster.Status.Nodes {
		settings.DrainFrom = int(spec.Storage.Nodes)
	}
	return settings
}

// Groups are a spec's colocation groups.
func Groups(spec api.SQLClusterSpec) []metadb.Group {
	var groups []metadb.Group
	for _, group := range spec.Storage.Colocate {
		groups = append(groups, metadb.Group(group))
	}
	return groups
}

// Accounts are a spec's accounts, without their passwords.
func Accounts(spec api.SQLClusterSpec) []metadb.Account {
	accounts := make([]metadb.Account, len(spec.Accounts))
	for i, account := range spec.Accounts {
		accounts[i].Name = account.Name
		for _, grant := range account.Grants {
			accounts[i].Grants = append(accounts[i].Grants, metadb.Grant(grant))
		}
	}
	return accounts
}

func gatewayConfig(cluster *api.SQLCluster) *corev1.ConfigMap {
	file := config.Config{Version: config.Version, MetadataStore: cluster.MetadataStore(), Settings: Settings(cluster)}
	for i := range int(cluster.Status.Nodes) {
		file.Nodes = append(file.Nodes, metadb.Node{Index: i, Store: cluster.NodeStore(i)})
	}
	content, err := json.Marshal(file)
	if err != nil {
		panic(err) // it holds only strings, numbers and booleans
	}
	return &corev1.ConfigMap{ObjectMeta: clusterChild(cluster, api.GatewayName(cluster.Name)), Data: map[string]string{configFile: string(content)}}
}

func sqlService(cluster *api.SQLCluster) *corev1.Service {
	spec := cluster.Status.Accepted.Spec.Gateway.Service.DeepCopy()
	service := &corev1.Service{ObjectMeta: clusterChild(cluster, cluster.Name), Spec: corev1.ServiceSpec{
		Type: spec.Type, Selector: GatewayLabels(cluster.Name),
		Ports: []corev1.ServicePort{{Name: "mysql", Port: sqlPort}},
	}}
	service.Annotations = spec.Annotations
	return service
}

func gatewayDeployment(cluster *api.SQLCluster) *appsv1.Deployment {
	accepted, name, labels := cluster.Status.Accepted, api.GatewayName(cluster.Name), GatewayLabels(cluster.Name)
	gateway := serverContainer("gateway", accepted.NodeImage, nodeProgram, "gateway", "--config="+configDir+"/"+configFile)
	gateway.Resources = requirements(accepted.Spec.Gateway.Resources)
	gateway.VolumeMounts = append(gateway.VolumeMounts, corev1.VolumeMount{Name: "config", MountPath: configDir, ReadOnly: true})

	pod := podSpec(cluster.Name, labels)
	pod.Containers = []corev1.Container{gateway}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}})
	return &appsv1.Deployment{ObjectMeta: clusterChild(cluster, name), Spec: appsv1.DeploymentSpec{
		Replicas: new(accepted.Spec.Gateway.Replicas),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
	}}
}
