package mysqltest

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"testing"
)

// Main runs a package's tests on one fleet, which setUp fills, and exits.
func Main(m *testing.M, setUp func(context.Context, *Fleet) error) {
	slog.SetLogLoggerLevel(slog.LevelError)
	fleet, err := NewFleet("")
	if err != nil {
		log.Fatal(err)
	}
	code := 1
	if err := setUp(context.Background(), fleet); err != nil {
		fmt.Println(err)
	} else {
		code = m.Run()
	}
	fleet.Close()
	os.Exit(code)
}
