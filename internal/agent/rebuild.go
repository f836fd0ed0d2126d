package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"github.com/shardwright/shardwright/internal/agentapi"
	"github.com/shardwright/shardwright/internal/mysql"
)

// errRestartAfterClone is how a clone ends well when mysqld has no supervisor that it knows of.
const errRestartAfterClone = 3707

// clone is a rebuild in progress. It is guarded by agent.mu, and forgotten
// over a restart: the member then comes up blank, and is told again.
type clone struct {
	agentapi.Rebuild
	started  bool
	progress agentapi.CloneProgress
}

// rebuild throws the data away and clones the donor. The caller has proved that the data is not needed.
func (a *agent) rebuild(_ context.Context, in agentapi.Rebuild) (struct{}, error) {
	defer a.wake()
	var err error
	a.update(func() {
		switch {
		case a.clone != nil:
			return
		case !a.record.assigned() || a.record.Epoch != in.Epoch:
			err = fmt.Errorf("epoch %d is stale: this member has seen %d", in.Epoch, a.record.Epoch)
		case a.record.leads(a.Member):
			err = errors.New("the primary is never rebuilt")
		case a.sample == nil || a.sample.UUID != in.ServerUUID:
			err = errors.New("its data has changed since it was judged")
		case a.record.Data != agentapi.Blank:
			if err = a.amend(func(r *record) error { r.Data = agentapi.Cloning; return nil }); err == nil {
				a.server.retired = true
				a.server.kill("its data is being replaced")
			}
		}
		if err == nil {
			a.clone = &clone{Rebuild: in, progress: agentapi.CloneProgress{Donor: in.Donor.Name}}
		}
	})
	return struct{}{}, err
}

// driveClone starts the clone once there is a blank server to take it, and then follows its progress.
func (a *agent) driveClone(ctx context.Context, s *server) error {
	var running bool
	err := a.commit(func(r *record) error {
		if a.clone == nil || a.server != s {
			return nil
		}
		if running = a.clone.started; !running && r.Data == agentapi.Blank {
			// The record is saved before the clone can take the lock to finish.
			r.Data, a.clone.started = agentapi.Cloning, true
			request := a.clone.Rebuild
			s.cloning.Go(func() { a.finishClone(s, a.runClone(s, request)) })
		}
		return nil
	})
	if err != nil || !running {
		return err
	}
	var done, total int64
	err = s.db.QueryRowContext(ctx, "SELECT COALESCE(SUM(data), 0), COALESCE(SUM(estimate), 0) FROM performance_schema.clone_progress").Scan(&done, &total)
	if err != nil {
		return fmt.Errorf("read the clone's progress: %w", err)
	}
	a.update(func() {
		if a.clone != nil {
			a.clone.progress.BytesDone, a.clone.progress.BytesTotal = done, total
		}
	})
	return nil
}

func (a *agent) runClone(s *server, in agentapi.Rebuild) error {
	slog.Info("cloning", "donor", in.Donor.Name)
	// The answer is read even if the server exits right after sending it.
	ctx := context.Background()
	err := s.exec(ctx,
		"SET GLOBAL super_read_only = OFF",
		"SET GLOBAL clone_valid_donor_list = "+mysql.QuoteString(net.JoinHostPort(in.Donor.IP, strconv.Itoa(mysql.AdminPort))),
		fmt.Sprintf("SET GLOBAL clone_max_data_bandwidth = %d", in.MiBPerSecond),
		fmt.Sprintf("CLONE INSTANCE FROM %s@%s:%d IDENTIFIED BY '' REQUIRE SSL",
			mysql.QuoteString(a.replicationUser()), mysql.QuoteString(in.Donor.IP), mysql.AdminPort),
	)
	if mysql.ErrorNumber(err) == errRestartAfterClone {
		return nil
	}
	return err
}

func (a *agent) finishClone(s *server, err error) {
	a.update(func() {
		if a.failedDonor = ""; err != nil {
			a.failedDonor = a.clone.Donor.Name
		}
		a.clone, a.sample = nil, nil
		if err == nil {
			err = a.amend(func(r *record) error {
				r.Data, r.DonorChannel = agentapi.CatchingUp, true
				return nil
			})
		}
		s.retired = true
		if err != nil {
			a.problem = "the clone failed: " + err.Error()
			s.kill(a.problem)
		}
	})
}
