//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardwright/shardwright/test/harness"
)

func TestBadSpecsAreRefusedWhenApplied(t *testing.T) {
	harness.Kube(t)
	apply := func(name, spec string) harness.Command {
		command := harness.Cmd("kubectl", "apply", "--dry-run=server", "-f", "-")
		command.Stdin = fmt.Sprintf("{apiVersion: shardwright.dev/v1alpha1, kind: SQLCluster, metadata: {name: %q}, spec: %s}", name, spec)
		// A leading brace would make kubectl read it as JSON.
		command.Stdin = "---\n" + command.Stdin
		return command
	}
	apply("defaults", "{}").Must(t)
	harness.Cmd("kubectl", "apply", "--dry-run=server", "-f", "../../examples").Must(t)

	for _, bad := range []struct{ why, name, spec, want string }{
		{"long name", strings.Repeat("a", 41), "{}", "at most 40 characters"},
		{"name with a dot", "a.b", "{}", "since it names a Service"},
		{"name of another cluster's part", "shop-dn-1", "{}", "must not end in"},
		{"even members", "bad", "{storage: {members: 2}}", "spec.storage.members"},
		{"no nodes", "bad", "{storage: {nodes: 0}}", "spec.storage.nodes"},
		{"tiny volume", "bad", "{storage: {volume: {size: 10Mi}}}", "at least 1G"},
		{"no gateways", "bad", "{gateway: {replicas: 0}}", "spec.gateway.replicas"},
		{"shared metadata with members", "bad", "{metadataStore: {shared: true, members: 3}}", "lives on storage node 0"},
		{"image with a space", "bad", `{image: "mysql 8"}`, "spec.image"},
		{"unknown policy", "bad", "{deletionPolicy: Keep}", "spec.deletionPolicy"},
		{"misspelt field", "bad", "{storage: {node: 3}}", "spec.storage.node"},
		{"account without a password", "bad", "{accounts: [{name: app}]}", "passwordSecret"},
	} {
		t.Run(bad.why, func(t *testing.T) {
			require.Contains(t, apply(bad.name, bad.spec).Refused(t), bad.want)
		})
	}
}

func fixedFieldsCannotBeEdited(t *testing.T, c *harness.Cluster) {
	for _, spec := range []string{
		`{"metadataStore": {"shared": false}}`,
		`{"storage": {"volume": {"size": "1Gi"}}}`,
		`{"storage": {"volume": {"storageClassName": "other"}}}`,
	} {
		said := c.Kubectl("patch", "sqlcluster", c.Name, "--dry-run=server", "--type=merge", "-p", `{"spec": `+spec+`}`).Refused(t)
		require.Contains(t, said, "cannot be changed after creation")
	}
}
