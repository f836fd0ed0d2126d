// Runs the suite with MariaDB Connector/J, and prints all that the driver shows of each result.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.sql.*;
import java.util.Arrays;
import java.util.Properties;
import org.mariadb.jdbc.MariaDbConnection;

public class Run {
  public static void main(String[] arguments) throws Exception {
    var env = System.getenv();
    var options = new Properties();
    options.put("user", env.get("USER"));
    options.put("password", env.get("MYSQL_PWD"));
    for (var name : new String[] {"allowMultiQueries", "allowPublicKeyRetrieval", "useServerPrepStmts"}) {
      options.put(name, "true");
    }
    if (!env.get("CA").isEmpty()) {
      options.put("useSsl", "true");
      options.put("serverSslCert", env.get("CA"));
      options.put("disableSslHostnameVerification", "true");
    }
    var url = "jdbc:mariadb://127.0.0.1:" + env.get("PORT") + "/";
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (var connection = (MariaDbConnection) new org.mariadb.jdbc.Driver().connect(url, options)) {
      for (String line; (line = input.readLine()) != null; ) {
        System.out.println("# " + line);
        try {
          step(connection, line.split("\t", -1));
        } catch (SQLException error) {
          var message = error.getMessage().replaceAll("\\(conn=\\d+\\) ", "");
          System.out.println("error " + error.getErrorCode() + " " + error.getSQLState() + " " + message);
        }
      }
    }
  }

  // The fields are an action, or else a statement and its arguments as type:value.
  static void step(MariaDbConnection connection, String[] fields) throws SQLException {
    var sql = fields[1].replace("{thread}", Long.toString(connection.getServerThreadId()));
    if (fields[0].equals("ping")) {
      System.out.println(connection.isValid(0));
    } else if (fields[0].equals("select_db")) {
      connection.setCatalog("two");
    } else if (fields[0].equals("change_user")) {
      // The driver has no COM_CHANGE_USER.
      connection.setCatalog("one");
    } else if (fields.length == 2) {
      try (var statement = connection.createStatement()) {
        print(statement, statement.execute(sql, Statement.RETURN_GENERATED_KEYS));
      }
    } else {
      try (var statement = connection.prepareStatement(sql, Statement.RETURN_GENERATED_KEYS)) {
        for (int i = 2; i < fields.length; i++) {
          var argument = fields[i].split(":", 2);
          if (argument[0].equals("float64")) {
            statement.setLong(i - 1, Long.parseLong(argument[1]));
          } else {
            statement.setString(i - 1, argument[0].equals("string") ? argument[1] : null);
          }
        }
        print(statement, statement.execute());
      }
    }
  }

  static void print(Statement statement, boolean hasRows) throws SQLException {
    for (; hasRows || statement.getUpdateCount() != -1; hasRows = statement.getMoreResults()) {
      System.out.println("count " + statement.getUpdateCount());
      print(hasRows ? statement.getResultSet() : statement.getGeneratedKeys());
    }
  }

  static void print(ResultSet rows) throws SQLException {
    var columns = rows.getMetaData();
    for (int i = 1; i <= columns.getColumnCount(); i++) {
      System.out.println(Arrays.asList(columns.getColumnLabel(i), columns.getCatalogName(i), columns.getTableName(i),
          columns.getColumnTypeName(i), columns.getPrecision(i), columns.getScale(i), columns.isNullable(i), columns.isSigned(i)));
    }
    while (rows.next()) {
      var values = new String[columns.getColumnCount()];
      for (int i = 0; i < values.length; i++) {
        var binary = columns.getColumnClassName(i + 1).equals(byte[].class.getName());
        values[i] = binary ? Arrays.toString(rows.getBytes(i + 1)) : rows.getString(i + 1);
      }
      System.out.println(Arrays.toString(values));
    }
  }
}
