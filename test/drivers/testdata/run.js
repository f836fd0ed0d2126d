// Runs the suite with mysql2, and prints all that the driver shows of each result.
const fs = require('fs');
const mysql = require('mysql2/promise');

const describe = (field) => Array.isArray(field) ? field.map(describe) : field &&
  [field.name, field.schema, field.table, field.columnType, field.columnLength, field.flags, field.decimals, field.characterSet];

// A server also tracks changes that change nothing, such as a procedure's return to the caller's database.
const withoutTracking = (key, value) => key === 'stateChanges' ? undefined : key === 'serverStatus' ? value & ~(1 << 14) : value;

async function main(env) {
  const connection = await mysql.createConnection({
    host: '127.0.0.1', port: env.PORT, user: env.USER, password: env.MYSQL_PWD, multipleStatements: true,
    allowPublicKeyRetrieval: true,
    ssl: env.CA ? { ca: fs.readFileSync(env.CA) } : undefined,
  });
  const actions = {
    ping: () => connection.ping(),
    select_db: () => connection.query('USE two'),
    change_user: () => connection.changeUser({ database: 'one' }),
  };
  for (const step of JSON.parse(fs.readFileSync(process.argv[2]))) {
    console.log('#', JSON.stringify(step));
    try {
      if (step.do) {
        await actions[step.do]();
        continue;
      }
      const sql = step.sql.replace('{thread}', connection.threadId);
      const [rows, fields] = await (step.args ? connection.execute(sql, step.args) : connection.query(sql));
      console.log(JSON.stringify([describe(fields), rows], withoutTracking));
    } catch (error) {
      console.log('error', error.errno, error.sqlState, error.message);
    }
  }
  await connection.end();
}

main(process.env);
