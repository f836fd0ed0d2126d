package objects

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// AnnotationRevision on a member's pod is the hash of its PodSettings. It does
// not cover the rest of the template, so a new release alone restarts nothing.
const AnnotationRevision = "shardwright.dev/revision"

const defaultMetadataMembers = 3

// idleMemory is what an idle member uses. Requesting it keeps members from being the first pods evicted.
var idleMemory = resource.MustParse("512Mi")

// StoreSpec is what a cluster's accepted spec asks of one of its stores.
func StoreSpec(cluster *api.SQLCluster, name string) api.SQLStoreSpec {
	accepted := cluster.Status.Accepted.DeepCopy()
	storage, metadata := accepted.Spec.Storage, accepted.Spec.MetadataStore
	spec := api.SQLStoreSpec{
		Cluster: cluster.Name, Members: storage.Members, Volume: storage.Volume,
		Pod: api.PodSettings{Image: accepted.Spec.Image, NodeImage: accepted.NodeImage, Resources: storage.Resources},
	}
	if _, isNode := cluster.NodeIndex(name); !isNode {
		spec.Members = cmp.Or(metadata.Members, defaultMetadataMembers)
		spec.Volume = *cmp.Or(metadata.Volume, &storage.Volume)
		spec.Pod.Resources = *cmp.Or(metadata.Resources, &api.Resources{})
	}
	return spec
}

// Store is the SQLStore with the given spec.
func Store(cluster *api.SQLCluster, name string, spec api.SQLStoreSpec) *api.SQLStore {
	store := &api.SQLStore{ObjectMeta: clusterChild(cluster, name), Spec: spec}
	store.Labels[api.LabelStore] = name
	return store
}

// StoreChildren are the objects that a store owns.
func StoreChildren(store *api.SQLStore) []client.Object {
	children := []client.Object{headlessService(store), StatefulSet(store)}
	if store.Spec.Members > 1 {
		children = append(children, StoreBudget(store))
	}
	return children
}

func headlessService(store *api.SQLStore) *corev1.Service {
	return &corev1.Service{ObjectMeta: storeChild(store), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: memberLabels(store),
		// Members must find each other in order to become ready.
		PublishNotReadyAddresses: true,
		Ports:                    []corev1.ServicePort{{Name: "mysql", Port: sqlPort}},
	}}
}

// StoreBudget lets one member go at a time, if that leaves a majority.
func StoreBudget(store *api.SQLStore) *policyv1.PodDisruptionBudget {
	return budget(storeChild(store), memberLabels(store), min(1, (store.Spec.Members-1)/2))
}

func budget(meta metav1.ObjectMeta, labels map[string]string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:       &metav1.LabelSelector{MatchLabels: labels},
		MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		// A broken pod must not hang a drain.
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}

// StatefulSet runs a store's members. It never restarts one by itself: the Upgrade workflow chooses the order.
func StatefulSet(store *api.SQLStore) *appsv1.StatefulSet {
	labels := memberLabels(store)
	claim := corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data", Labels: labels},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: store.Spec.Volume.Size}},
		},
	}
	if class := store.Spec.Volume.StorageClassName; class != "" {
		claim.Spec.StorageClassName = &class
	}
	return &appsv1.StatefulSet{ObjectMeta: storeChild(store), Spec: appsv1.StatefulSetSpec{
		Replicas:            new(store.Spec.Members),
		ServiceName:         store.Name,
		Selector:            &metav1.LabelSelector{MatchLabels: labels},
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{AnnotationRevision: Hash(store.Spec.Pod)}},
			Spec:       memberPod(store),
		},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim},
	}}
}

// Outdated reports whether a member's pod runs with other settings than want.
func Outdated(pod *corev1.Pod, want api.PodSettings) bool {
	return pod.Annotations[AnnotationRevision] != Hash(want)
}

func memberPod(store *api.SQLStore) corev1.PodSpec {
	const agentDir = "/opt/shardwright"
	resources := requirements(store.Spec.Pod.Resources)
	memory := resources.Limits.Memory()
	if memory.IsZero() {
		if resources.Requests.Memory().IsZero() {
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			resources.Requests[corev1.ResourceMemory] = idleMemory
		}
		memory = resources.Requests.Memory()
	}

	install := container("install-agent", store.Spec.Pod.NodeImage, nodeProgram, "install", agentDir+nodeProgram)
	// The same resources keep the pod in the quality-of-service class that they ask for.
	install.Resources = resources
	install.VolumeMounts = []corev1.VolumeMount{{Name: "agent", MountPath: agentDir}}

	mysql := serverContainer("mysql", store.Spec.Pod.Image, agentDir+nodeProgram, "agent",
		"--cluster="+store.Spec.Cluster, "--store="+store.Name, "--seed-store="+store.Spec.Cluster+"-dn-0",
		"--volume=/data", "--scratch=/tmp", fmt.Sprintf("--memory=%d", memory.Value()))
	mysql.Resources = resources
	mysql.VolumeMounts = append(mysql.VolumeMounts,
		corev1.VolumeMount{Name: "data", MountPath: "/data"},
		corev1.VolumeMount{Name: "scratch", MountPath: "/tmp"},
		corev1.VolumeMount{Name: "agent", MountPath: agentDir, ReadOnly: true})

	pod := podSpec(store.Spec.Cluster, memberLabels(store))
	pod.InitContainers, pod.Containers = []corev1.Container{install}, []corev1.Container{mysql}
	pod.Volumes = append(pod.Volumes, emptyDir("agent"), emptyDir("scratch"))
	// Time to hand over, and to flush a large buffer pool.
	pod.TerminationGracePeriodSeconds = new(int64(300))
	return pod
}
