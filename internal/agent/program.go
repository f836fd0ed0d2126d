package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"regexp"
)

// program identifies the mysqld of this image: exactly, and by release series, such as 8.4.
type program struct{ build, series string }

var versionLine = regexp.MustCompile(`Ver (\d+\.\d+)\.`)

// identify asks mysqld once, since the image cannot change under a running agent.
func (a *agent) identify(ctx context.Context) (program, error) {
	// Only the caller's goroutine writes it.
	if a.program.build != "" {
		return a.program, nil
	}
	version, err := exec.CommandContext(ctx, "mysqld", "--version").Output()
	if err != nil {
		return program{}, fmt.Errorf("run the image's mysqld: %w", err)
	}
	series := versionLine.FindSubmatch(version)
	if series == nil {
		return program{}, fmt.Errorf("the image's mysqld gives no version: %q", version)
	}
	a.update(func() {
		a.program = program{build: fmt.Sprintf("%.8x", sha256.Sum256(version)), series: string(series[1])}
	})
	return a.program, nil
}
