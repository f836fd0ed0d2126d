package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// format is the value of -o.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "json|yaml" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return fmt.Errorf("%q is neither json nor yaml", value)
	}
	*f = format(value)
	return nil
}

func (f *format) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().VarP(f, "output", "o", "print for a program to read")
	return cmd
}

// show prints value in the format, or as a table of tab-separated cells for a person.
func show[T any](out io.Writer, f format, value T, table func(io.Writer)) error {
	if f == "" {
		columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		table(columns)
		return columns.Flush()
	}
	content, err := json.MarshalIndent(value, "", "  ")
	if content = append(content, '\n'); err == nil && f == "yaml" {
		content, err = yaml.JSONToYAML(content)
	}
	if err == nil {
		_, err = out.Write(content)
	}
	return err
}
