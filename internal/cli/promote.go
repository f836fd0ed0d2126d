package cli

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/shardwright/shardwright/internal/kube"
	"github.com/shardwright/shardwright/internal/store"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

// promotion is the flags that switchover and promote share.
type promotion struct {
	node     int
	metadata bool
	timeout  time.Duration
	request  api.PromotionRequest
}

func (s *session) promotionCommand(use, short string, p *promotion, run func(*cobra.Command, *api.SQLStore) error) *cobra.Command {
	cmd := s.onCluster(use+" NAME (--node I | --metadata)", short, func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		name := cluster.NodeStore(p.node)
		if p.metadata {
			name = cluster.MetadataStore()
		}
		target, err := find[api.SQLStore](cmd.Context(), s, name)
		if err != nil {
			return err
		}
		return run(cmd, target)
	})
	flags := cmd.Flags()
	flags.IntVar(&p.node, "node", 0, "index of the storage node")
	flags.BoolVar(&p.metadata, "metadata", false, "the metadata store")
	flags.StringVar(&p.request.Member, "to", "", "member to promote (default: the best)")
	flags.DurationVar(&p.timeout, "timeout", 5*time.Minute, "how long to wait")
	cmd.MarkFlagsOneRequired("node", "metadata")
	cmd.MarkFlagsMutuallyExclusive("node", "metadata")
	return cmd
}

func (s *session) switchoverCommand() *cobra.Command {
	var p promotion
	return s.promotionCommand("switchover", "Make a replica the primary, while gateways hold their clients", &p, func(cmd *cobra.Command, target *api.SQLStore) error {
		return s.request(cmd, target, p)
	})
}

func (s *session) promoteCommand() *cobra.Command {
	var p promotion
	cmd := s.promotionCommand("promote", "Force a primary on a store whose majority is gone for good", &p, func(cmd *cobra.Command, target *api.SQLStore) error {
		agents, err := s.servers.Agents(cmd.Context(), target.Namespace, target.Spec.Cluster)
		if err != nil {
			return err
		}
		record, members, err := store.Store{Ledger: kube.Ledger{Client: s.kube, Store: kube.RefOf(target)}, Agents: agents}.Observe(cmd.Context())
		if err != nil {
			return err
		}
		term, err := store.CheckForced(record, members, p.request.Member)
		if err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s would become the primary. It holds the transactions %s.\n"+
			"Any write that %s acknowledged beyond those is lost for good, and members that hold one are cloned again.\n", term.Primary, term.Base, record.Term.Primary)
		if !p.request.AcceptDataLoss {
			return errors.New("nothing was changed: add --accept-data-loss to go ahead")
		}
		p.request.Member = term.Primary
		return s.request(cmd, target, p)
	})
	cmd.Flags().BoolVar(&p.request.AcceptDataLoss, "accept-data-loss", false, "go ahead although acknowledged writes may be lost")
	return cmd
}

// request puts a promotion on the store for the monitor, and waits until the new primary serves.
func (s *session) request(cmd *cobra.Command, target *api.SQLStore, p promotion) error {
	p.request.ID, p.request.Epoch = rand.Text(), target.Status.Epoch
	text, err := json.Marshal(p.request)
	if err != nil {
		return err
	}
	err = kube.Patch(cmd.Context(), s.kube, target, func() { metav1.SetMetaDataAnnotation(&target.ObjectMeta, api.AnnotationRequest, string(text)) })
	if err != nil {
		return err
	}
	return follow(cmd.Context(), s, target, p.timeout, "the watcher to carry it out", func(latest *api.SQLStore) (bool, error) {
		status := latest.Status
		switch answered := status.Request != nil && status.Request.ID == p.request.ID; {
		case answered && status.Request.Error != "":
			return false, fmt.Errorf("%s: %s", target.Name, status.Request.Error)
		case !answered && latest.Annotations[api.AnnotationRequest] != string(text):
			return false, fmt.Errorf("%s: another request has replaced this one", target.Name)
		case !answered || status.Primary != status.Term.Primary:
			return false, nil
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is the primary of %s, in epoch %d.\n", status.Primary, target.Name, status.Term.Epoch)
		return true, nil
	})
}
