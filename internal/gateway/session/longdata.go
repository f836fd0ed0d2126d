package session

import (
	"errors"

	"github.com/shardwright/shardwright/internal/gateway/sqlscan"
	"github.com/shardwright/shardwright/internal/gateway/wire"
)

var errLongDataLost = unavailable(errors.New("the server that had its long parameters is no longer the primary"))

// sendLongData passes a piece of a parameter on at once. An error waits for the execution, as in MySQL.
func (s *session) sendLongData(packet []byte) {
	p, data, err := s.statementOf(packet)
	if err != nil || p.longDataErr != nil || s.broken != nil || p.Kind > sqlscan.Use {
		return
	}
	if s.server.Cluster.View().Settings.Locked {
		p.longDataErr = errLocked
		return
	}
	p.longDataErr = s.onItsNode(p, func(l *link, text string) error {
		r, err := s.prepareOn(l, p, text, nil)
		if err != nil {
			return err
		}
		if p.longDataOn == nil {
			p.longDataOn = l
			s.longData++
		} else if p.longDataOn != l {
			return errLongDataLost
		}
		l.Wire().Seq = 0
		l.Wire().WriteMessage(wire.AppendID(nil, wire.ComStmtLongData, r.id), data)
		return l.Wire().Flush()
	})
	if p.longDataErr != nil && refusal(p.longDataErr) == nil {
		s.abandon(p.longDataErr)
	}
}

// discardLongData keeps parameters that no execution used from reaching a later one.
func (s *session) discardLongData(p *prepared) {
	if p.longDataOn != nil {
		p.longDataOn.forget(p)
	}
	s.endLongData(p)
}

func (s *session) endLongData(p *prepared) {
	if p.longDataOn != nil {
		s.longData--
	}
	p.longDataOn, p.longDataErr = nil, nil
}
