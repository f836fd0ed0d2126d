//go:build bench

package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

// rounds is the number of samples behind each median.
const rounds = 3

type figure struct {
	name            string
	value, baseline time.Duration
	target, note    string
}

func printFigures(t *testing.T, baseline string, figures []figure) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Printf("\nMedians of %d. Baseline: %s.\n", rounds, baseline)
	_, _ = fmt.Fprintln(w, "MEASURE\tFIGURE\tBASELINE\tRATIO\tTARGET\t")
	for _, f := range figures {
		_, _ = fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\t%.2f\t%s\t%s\n", f.name, f.value.Seconds(), f.baseline.Seconds(), f.value.Seconds()/f.baseline.Seconds(), f.target, f.note)
	}
	if err := w.Flush(); err != nil {
		t.Error(err)
	}
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
