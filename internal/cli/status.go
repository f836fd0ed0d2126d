package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/kube"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
	"github.com/shardwright/shardwright/k8s/objects"
)

type clusterReport struct {
	Name     string               `json:"name"`
	Status   api.SQLClusterStatus `json:"status"`
	Stores   []storeReport        `json:"stores"`
	Gateways []gatewayReport      `json:"gateways"`
}

type storeReport struct {
	Name   string             `json:"name"`
	Status api.SQLStoreStatus `json:"status"`
}

type gatewayReport struct {
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	Message string `json:"message,omitempty"`
}

func (s *session) statusCommand() *cobra.Command {
	var output format
	return output.addTo(s.onCluster("status NAME", "Show a cluster's operation, stores and members", func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		stores, err := kube.Stores(cmd.Context(), s.kube, cluster)
		if err != nil {
			return err
		}
		gateways, err := kube.Pods(cmd.Context(), s.kube, cluster.Namespace, objects.GatewayLabels(cluster.Name))
		if err != nil {
			return err
		}
		report := clusterReport{Name: cluster.Name, Status: cluster.Status}
		order := cluster.Stores(int32(len(stores)))
		slices.SortFunc(stores, func(a, b api.SQLStore) int { return slices.Index(order, a.Name) - slices.Index(order, b.Name) })
		for _, store := range stores {
			report.Stores = append(report.Stores, storeReport{store.Name, store.Status})
		}
		for i := range gateways {
			report.Gateways = append(report.Gateways, gatewayReport{gateways[i].Name, kube.PodReady(&gateways[i]), kube.PodTrouble(&gateways[i])})
		}
		return show(cmd.OutOrStdout(), output, report, report.print)
	}))
}

func (r clusterReport) print(out io.Writer) {
	fmt.Fprintf(out, "%s is %s, with %d storage nodes\n", r.Name, cmp.Or(r.Status.Phase, "new"), r.Status.Nodes)
	if op := r.Status.Operation; op != nil {
		fmt.Fprintf(out, "%s, step %s: %s\n", op.Type, op.Progress, op.Step)
	}
	for _, c := range r.Status.Conditions {
		if c.Status != metav1.ConditionTrue {
			fmt.Fprintf(out, "Not %s (%s): %s\n", c.Type, c.Reason, c.Message)
		}
	}
	fmt.Fprint(out, "\nNAME\tROLE\tSTATE\tLAG\tVERSION\tNOTE\n")
	for _, store := range r.Stores {
		available := cmp.Or(meta.FindStatusCondition(store.Status.Conditions, api.ConditionAvailable), &metav1.Condition{})
		fmt.Fprintf(out, "%s\tepoch %d\t%s\t\t\t%s\n", store.Name, store.Status.Epoch, available.Reason, available.Message)
		for _, m := range store.Status.Members {
			lag := ""
			if m.State == api.MemberFollowing {
				lag = fmt.Sprintf("%ds", m.LagSeconds)
			}
			fmt.Fprintf(out, "  %s\t%s\t%s\t%s\t%s\t%s\n", m.Name, m.Role, m.State, lag, m.Version, m.Message)
		}
	}
	for _, gateway := range r.Gateways {
		state := "Down"
		if gateway.Ready {
			state = "Serving"
		}
		fmt.Fprintf(out, "%s\tgateway\t%s\t\t\t%s\n", gateway.Name, state, gateway.Message)
	}
}
