//go:build mysql

package drivers

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const suiteFile = "testdata/suite.json"

// step is a statement, or something else that a driver may be able to do.
type step struct {
	SQL, Do string
	Args    []any
}

func readSuite(t *testing.T) (steps []step) {
	t.Helper()
	data, err := os.ReadFile(suiteFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &steps))
	return steps
}

func script(program, file string) func(*testing.T, endpoint) string {
	return func(t *testing.T, e endpoint) string { return e.run(t, "", program, file, suiteFile) }
}

func TestEveryDriverSeesTheSameAsFromOneServer(t *testing.T) {
	for name, run := range map[string]func(*testing.T, endpoint) string{
		"go-sql-driver": runGo,
		"mysql":         runClient,
		"PyMySQL":       script("python-pymysql", "testdata/run.py"),
		"mysqli":        script("php-mysqli", "testdata/run.php"),
		"mysql2":        script("node-mysql2", "testdata/run.js"),
		"Connector/J":   runJava,
	} {
		for _, tls := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,tls=%v", name, tls), func(t *testing.T) {
				// A new gateway and flushed nodes make every password cache cold.
				cold, err := cluster.StartGateway(nil)
				require.NoError(t, err)
				defer func() { require.NoError(t, cold.Stop()) }()
				require.NoError(t, cluster.Settled(context.Background(), 3))
				for _, node := range cluster.Nodes {
					_, err := node.DB.Exec("FLUSH LOCAL PRIVILEGES")
					require.NoError(t, err)
				}
				through := cancelling(t, otherGateway, func() string { return run(t, endpoint{cold.Addr, tls}) })
				want := cancelling(t, direct, func() string { return run(t, endpoint{direct.addr, tls}) })

				for _, proof := range []string{"carried", "1317", "1062", "own error"} {
					require.Contains(t, want, proof, "the suite must really have run")
				}
				wantSteps, gotSteps := strings.Split(want, "\n# "), strings.Split(through, "\n# ")
				require.Len(t, gotSteps, len(wantSteps))
				for i := range wantSteps {
					assert.Equal(t, wantSteps[i], gotSteps[i])
				}
			})
		}
	}
}

var cancelled = regexp.MustCompile(`^SELECT 'cancel (\d+)'`)

// cancelling kills the suite's long query through killer, by the id that the driver was given, or else by that of the process list.
func cancelling(t *testing.T, killer endpoint, run func() string) string {
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	db := killer.open(t)
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			var id, text string
			if db.QueryRow("SELECT id, info FROM information_schema.processlist WHERE info LIKE 'SELECT ''cancel%'").Scan(&id, &text) == nil {
				if given := cancelled.FindStringSubmatch(text); given != nil {
					id = given[1]
				}
				_, err := db.Exec("KILL QUERY " + id)
				assert.NoError(t, err)
				return
			}
		}
	})
	return run()
}

// withoutThread is for drivers that do not show the id from the greeting.
var withoutThread = strings.NewReplacer("cancel {thread}", "cancel", "{thread}", "CONNECTION_ID()")

func runGo(t *testing.T, e endpoint) string {
	ctx := context.Background()
	conn, err := e.open(t).Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	var out strings.Builder
	for _, step := range readSuite(t) {
		fmt.Fprintln(&out, "#", step)
		query := withoutThread.Replace(step.SQL)
		switch verb, _, _ := strings.Cut(query, " "); verb {
		case "":
			err = conn.PingContext(ctx)
		case "SELECT", "SHOW", "CALL", "EXECUTE":
			err = printRows(&out, conn, query, step.Args)
		default:
			var result sql.Result
			if result, err = conn.ExecContext(ctx, query, step.Args...); err == nil {
				id, _ := result.LastInsertId()
				affected, _ := result.RowsAffected()
				fmt.Fprintln(&out, id, affected)
			}
		}
		fmt.Fprintln(&out, err)
	}
	return out.String()
}

func printRows(out *strings.Builder, conn *sql.Conn, query string, args []any) error {
	rows, err := conn.QueryContext(context.Background(), query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		columns, err := rows.ColumnTypes()
		if err != nil {
			return err
		}
		values, targets := make([]any, len(columns)), make([]any, len(columns))
		for i, column := range columns {
			fmt.Fprintln(out, column.Name(), column.DatabaseTypeName(), column.ScanType())
			targets[i] = &values[i]
		}
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return err
			}
			fmt.Fprintf(out, "%q\n", values)
		}
	}
	return rows.Err()
}

// runJava passes each step as a line of fields with tabs between them, since Java's library reads no JSON.
func runJava(t *testing.T, e endpoint) string {
	var input strings.Builder
	for _, step := range readSuite(t) {
		input.WriteString(step.Do + "\t" + step.SQL)
		for _, arg := range step.Args {
			fmt.Fprintf(&input, "\t%T:%v", arg, arg)
		}
		input.WriteString("\n")
	}
	return e.run(t, input.String(), "java-mariadb", "testdata/Run.java")
}

var elapsed = regexp.MustCompile(`\([0-9.]+ sec\)`)

func runClient(t *testing.T, e endpoint) string {
	input := "delimiter //\n"
	for _, step := range readSuite(t) {
		query := withoutThread.Replace(step.SQL)
		for _, arg := range step.Args {
			literal, err := json.Marshal(arg)
			require.NoError(t, err)
			query = strings.Replace(query, "?", string(literal), 1)
		}
		switch step.Do {
		case "":
			input += query + "//\n"
		case "select_db":
			input += "use two\n"
		case "change_user":
			input += "resetconnection\n"
		}
	}
	stdout, stderr, err := e.try(input, "mysql", "--force", "-vvv", "--binary-as-hex", "--skip-reconnect")
	require.NoError(t, err, stderr)
	return elapsed.ReplaceAllString(stdout, "") + stderr
}
