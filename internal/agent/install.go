package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// Install copies this program to path, from where a MySQL image with no shell can run it.
func Install(path string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("open this program: %w", err)
	}
	defer self.Close()
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err == nil {
		_, err = io.Copy(target, self)
		err = errors.Join(err, target.Close())
	}
	if err != nil {
		return fmt.Errorf("install the agent: %w", err)
	}
	return nil
}
