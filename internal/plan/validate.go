package plan

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/shardwright/shardwright/internal/metadb"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

// Below these limits a process is killed as it starts.
var (
	leastMemberMemory  = resource.MustParse("512Mi")
	leastGatewayMemory = resource.MustParse("32Mi")
)

// Validate checks what the API server cannot, and reports every fault at once.
func Validate(o Observed) error {
	spec := o.Cluster.Spec
	faults := []error{
		checkResources("spec.storage.resources", spec.Storage.Resources, leastMemberMemory),
		checkResources("spec.gateway.resources", spec.Gateway.Resources, leastGatewayMemory),
		at("spec.storage.colocate", metadb.ValidateGroups(objects.Groups(spec))),
		at("spec.accounts", metadb.ValidateAccounts(objects.Accounts(spec))),
		apivalidation.ValidateAnnotations(spec.Gateway.Service.Annotations, field.NewPath("spec.gateway.service.annotations")).ToAggregate(),
		checkSeries(o),
	}
	if resources := spec.MetadataStore.Resources; resources != nil {
		faults = append(faults, checkResources("spec.metadataStore.resources", *resources, leastMemberMemory))
	}
	// New credentials would lock everyone out of the data that exists.
	for _, name := range []string{api.AdminSecret(o.Cluster.Name), api.CASecret(o.Cluster.Name)} {
		if _, found := o.secret(name); !found && (len(o.Claims) > 0 || o.Cluster.Status.Nodes > 0) {
			faults = append(faults, fmt.Errorf("the Secret %s is missing, and is not made anew while volumes with the label %s=%s exist: put it back",
				name, api.LabelCluster, o.Cluster.Name))
		}
	}
	return errors.Join(faults...)
}

func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

func checkResources(path string, resources api.Resources, leastMemory resource.Quantity) error {
	var faults []error
	known := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for i, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount, where := list[name], fmt.Sprintf("%s.%s.%s", path, []string{"requests", "limits"}[i], name)
			limit, limited := resources.Limits[name]
			switch {
			case !slices.Contains(known, name):
				faults = append(faults, fmt.Errorf("%s: must be one of %q", where, known))
			case amount.Sign() < 0:
				faults = append(faults, fmt.Errorf("%s: must not be negative", where))
			case limited && amount.Cmp(limit) > 0:
				faults = append(faults, fmt.Errorf("%s: %s is above the limit of %s", where, &amount, &limit))
			case i == 1 && name == corev1.ResourceMemory && amount.Cmp(leastMemory) < 0:
				faults = append(faults, fmt.Errorf("%s: %s is below the %s that it needs to start", where, &amount, &leastMemory))
			}
		}
	}
	return errors.Join(faults...)
}

var taggedSeries = regexp.MustCompile(`^(?:[^@]*/)?mysql:(5\.7|8\.[0-4]|9(?:\.\d)?)\b`)

// checkSeries saves a restart when the tag shows another release series. For any other image, the agent refuses.
func checkSeries(o Observed) error {
	tag := taggedSeries.FindStringSubmatch(o.Cluster.Spec.Image)
	if tag == nil {
		return nil
	}
	for _, s := range o.Stores {
		for _, m := range s.Status.Members {
			if m.State == api.MemberServing && m.Version != "" && !strings.HasPrefix(m.Version, tag[1]+".") {
				return fmt.Errorf("spec.image: %s is of another release series than %s, which %s runs; changing the series is not supported",
					o.Cluster.Spec.Image, m.Version, m.Name)
			}
		}
	}
	return nil
}

// Accept snapshots a spec that passed. The node image moves to the installed one only if members restart anyway.
func Accept(cluster *api.SQLCluster, installedNodeImage string) *api.AcceptedSpec {
	accepted := &api.AcceptedSpec{Generation: cluster.Generation, NodeImage: installedNodeImage, Spec: *cluster.Spec.DeepCopy()}
	if before := cluster.Status.Accepted; before != nil && cluster.Status.Created && before.Spec.Image == cluster.Spec.Image {
		accepted.NodeImage = before.NodeImage
	}
	return accepted
}
