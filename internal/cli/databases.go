package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/shardwright/shardwright/internal/metadb"
	api "github.com/shardwright/shardwright/k8s/api/v1alpha1"
)

type databaseReport struct {
	Name  string `json:"name"`
	Node  int    `json:"node"`
	Store string `json:"store"`
}

func (s *session) databasesCommand() *cobra.Command {
	var output format
	return output.addTo(s.onCluster("databases NAME", "List a cluster's databases and the node of each", func(cmd *cobra.Command, cluster *api.SQLCluster) error {
		pool, err := s.servers.OpenPrimary(cmd.Context(), cluster, cluster.MetadataStore())
		if err != nil {
			return fmt.Errorf("open the metadata database: %w", err)
		}
		defer pool.Close()
		databases, err := metadb.New(pool).Databases(cmd.Context())
		if err != nil {
			return fmt.Errorf("read the metadata database: %w", err)
		}
		report := make([]databaseReport, len(databases))
		for i, database := range databases {
			report[i] = databaseReport{database.Name, database.Node, cluster.NodeStore(database.Node)}
		}
		return show(cmd.OutOrStdout(), output, report, func(out io.Writer) {
			fmt.Fprint(out, "DATABASE\tNODE\tSTORE\n")
			for _, database := range report {
				fmt.Fprintf(out, "%s\t%d\t%s\n", database.Name, database.Node, database.Store)
			}
		})
	}))
}
