package sqlscan

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnInsertGeneratesOnlyIfItGivesNoID(t *testing.T) {
	table := []Column{{Name: "hidden", Invisible: true}, {Name: "v"}, {Name: "id", AutoIncrement: true}}
	generates := func(text string, cut bool) bool {
		insert, ok := ReadInsert(text, cut, plain)
		return ok && insert.Generates(table)
	}
	for text, want := range map[string]bool{
		"INSERT INTO t (v) VALUES (1)": true, "REPLACE a.t (`V`) SELECT 1": true, "INSERT t () VALUES ()": true,
		"INSERT t VALUES (f(1, 2), NULL), (1, 5)": true, "INSERT t (id, v) VALUE (DEFAULT, 1)": true, "INSERT t SET v = (1), hidden = 2": true,
		"INSERT t VALUES (NULL, 5)": false, "INSERT t VALUES (1, ?)": false, "INSERT t VALUES (1, NULL IS NULL)": false,
		"INSERT IGNORE t VALUES (1, NULL), (1, 5)": false, "INSERT t (v, ID) SELECT 1, 2": false, "INSERT t (_rowid) VALUES (5)": false,
		"INSERT t SET v = 1, id = 5": false, "INSERT t (t.id) VALUES (5)": false, "INSERT t (SELECT v)": false, "INSERT t SELECT 1, 2": false,
		"INSERT t PARTITION (p) VALUES (1, 5)": false, "UPDATE t SET v = 1": false,
	} {
		assert.Equal(t, want, generates(text, false), text)
		for end := range len(text) {
			assert.False(t, !want && generates(text[:end], true), text[:end])
		}
	}
}

func TestFindsDynamicSQLThatCouldDefineAnEvent(t *testing.T) {
	for body, want := range map[string]bool{
		"PREPARE s FROM @text": true, "prepare `s` /**/ from@`text`": true, "CALL sys.`Execute_Prepared_Stmt`(@text)": true,
		"PREPARE s FROM 'create event e'": true, `PREPARE s FROM '/*!50000ALTER*/ EV\ENT e'`: true,
		"PREPARE s FROM 'CALL sys.execute_prepared_stmt(?)'": true, "PREPARE s FROM 'SELECT created, event FROM events'": false,
		"SELECT prepare x FROM t": false, "DEALLOCATE PREPARE s": false,
	} {
		assert.Equal(t, want, scan("CREATE DEFINER = root PROCEDURE p() BEGIN DO 1; "+body+"; END", plain).HidesSQL, body)
	}
	assert.True(t, scan("CALL execute_prepared_stmt(@text)", plain).HidesSQL)
}
