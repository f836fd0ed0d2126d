package mysqltest

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a test that panics or times out from leaving cmd running.
func DieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
