package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// Operation is one workflow's worth of change. Its Type is empty if there is nothing to do.
type Operation struct {
	Type api.OperationType
	// Cause says what differs from the spec.
	Cause string
	// Stores are those that it works on, in order.
	Stores []string
}

// Next returns the operation that brings a cluster closer to its accepted spec.
// What is quick, or may unblock the rest, comes first.
func Next(o Observed) Operation {
	status := o.Cluster.Status
	switch {
	case o.Cluster.DeletionTimestamp != nil:
		return Operation{Type: api.DeleteCluster, Cause: "the resource is deleted"}
	case status.Accepted == nil:
		return Operation{}
	}
	for _, candidate := range []func(Observed) Operation{dropUnregistered, create, restartBroken, reconfigure, upgrade, changeMembers, scaleOut, scaleIn, resume} {
		if op := candidate(o); op.Type != "" {
			return op
		}
	}
	return Operation{}
}

// dropUnregistered removes nodes that hold nothing and are not wanted, or whose removal had begun.
func dropUnregistered(o Observed) Operation {
	var stores []string
	for _, s := range o.Stores {
		index, isNode := o.Cluster.NodeIndex(s.Name)
		unwanted := isNode && index >= int(max(o.spec().Storage.Nodes, o.Cluster.Status.Nodes))
		if o.store(s.Name) != nil && (unwanted || s.Spec.Retired && index >= int(o.Cluster.Status.Nodes)) {
			stores = append(stores, s.Name)
		}
	}
	slices.SortFunc(stores, func(a, b string) int {
		i, _ := o.Cluster.NodeIndex(a)
		j, _ := o.Cluster.NodeIndex(b)
		return j - i
	})
	return on(stores, api.ScaleIn, "%s is not registered")
}

func create(o Observed) Operation {
	if o.Cluster.Status.Created {
		return Operation{}
	}
	return Operation{Type: api.CreateCluster, Cause: "the cluster is new", Stores: o.Cluster.Stores(o.spec().Storage.Nodes)}
}

// restartBroken undoes a bad image or size before anything that needs the store to be up.
func restartBroken(o Observed) Operation {
	return on(o.outdated(kube.Broken), api.Upgrade, "%s has a pod that cannot run on its old settings")
}

func upgrade(o Observed) Operation {
	stores := o.outdated(func(*api.SQLStore, *corev1.Pod) bool { return true })
	for _, name := range o.registered() {
		if s := o.store(name); s != nil && objects.Hash(s.Spec.Pod) != objects.Hash(objects.StoreSpec(o.Cluster, name).Pod) {
			stores = append(stores, name)
		}
	}
	return on(slices.DeleteFunc(o.registered(), func(name string) bool { return !slices.Contains(stores, name) }),
		api.Upgrade, "the image or resources of %s have changed")
}

// outdated lists the registered stores with a matching pod whose settings are not the wanted ones.
func (o Observed) outdated(match func(*api.SQLStore, *corev1.Pod) bool) []string {
	found := map[string]bool{}
	for i := range o.Pods {
		pod := &o.Pods[i]
		if s := o.store(pod.Labels[api.LabelStore]); s != nil && match(s, pod) && objects.Outdated(pod, objects.StoreSpec(o.Cluster, s.Name).Pod) {
			found[s.Name] = true
		}
	}
	return slices.DeleteFunc(o.registered(), func(name string) bool { return !found[name] })
}

func reconfigure(o Observed) Operation {
	cause := o.drift()
	if cause == "" && !o.SettingsPublished() {
		cause = "settings, accounts or passwords have changed"
	}
	if cause == "" {
		return Operation{}
	}
	return Operation{Type: api.Reconfigure, Cause: cause, Stores: slices.DeleteFunc(o.registered(), o.vanished)}
}

// drift names a child that is missing or not what it should be.
func (o Observed) drift() string {
	if _, found := o.secret(api.CASecret(o.Cluster.Name)); found && !o.Now.Before(o.RenewAt()) {
		return "the certificate is missing or due"
	}
	wanted := objects.Endpoint(o.Cluster)
	for _, name := range o.registered() {
		switch s := o.store(name); {
		case o.vanished(name):
		case s == nil || objects.Edited(s):
			return "SQLStore " + name + " was edited or deleted"
		default:
			wanted = append(wanted, objects.StoreChildren(s)...)
		}
	}
	live := make(map[string]client.Object, len(o.Children))
	describe := func(child client.Object) string { return kube.Kind(child) + " " + child.GetName() }
	for _, child := range o.Children {
		live[describe(child)] = child
	}
	for _, want := range wanted {
		if have := live[describe(want)]; have == nil || !objects.Current(want, have) {
			return describe(want) + " differs from the spec"
		}
	}
	return ""
}

func changeMembers(o Observed) Operation {
	return on(slices.DeleteFunc(o.registered(), func(name string) bool {
		s := o.store(name)
		if s == nil || s.Status.Term == nil {
			return true
		}
		want := objects.StoreSpec(o.Cluster, name).Members
		leftover := slices.ContainsFunc(o.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == api.ClaimName(s.Member(int(want))) })
		return s.Spec.Members == want && s.Status.Term.Voters == want && s.Status.Term.Acks == want/2 && !leftover
	}), api.ChangeMembers, "the number of members of %s has changed")
}

func scaleOut(o Observed) Operation {
	var stores []string
	for i := o.Cluster.Status.Nodes; i < o.spec().Storage.Nodes && !slices.ContainsFunc(o.registered(), o.vanished); i++ {
		stores = append(stores, o.Cluster.NodeStore(int(i)))
	}
	return on(stores, api.ScaleOut, "%s is wanted")
}

func scaleIn(o Observed) Operation {
	var stores []string
	for i := o.Cluster.Status.Nodes - 1; i >= o.spec().Storage.Nodes; i-- {
		stores = append(stores, o.Cluster.NodeStore(int(i)))
	}
	return on(stores, api.ScaleIn, "%s is no longer wanted")
}

// resume follows an operation that did not finish, since the status may then differ from the metadata database.
func resume(o Observed) Operation {
	if last := o.Cluster.Status.LastOperation; last != nil && last.Outcome != api.Succeeded {
		return Operation{Type: api.Reconfigure, Cause: string(last.Type) + " did not finish", Stores: slices.DeleteFunc(o.registered(), o.vanished)}
	}
	return Operation{}
}

// on is an operation on stores, or none if there are none.
func on(stores []string, kind api.OperationType, cause string) Operation {
	if len(stores) == 0 {
		return Operation{}
	}
	return Operation{Type: kind, Cause: fmt.Sprintf(cause, stores[0]), Stores: stores}
}
