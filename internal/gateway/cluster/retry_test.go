package cluster

import (
	"errors"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

func TestOnlyALostServerIsTriedAgain(t *testing.T) {
	require.True(t, passing(errors.New("dn-0: read the node's state: bad connection")))
	require.False(t, passing(&mysqldriver.MySQLError{Number: 1064, Message: "bad connection"}))
}
