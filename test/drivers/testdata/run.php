<?php
// Runs the suite with mysqli, and prints all that the driver shows of each result.
$db = mysqli_init();
if (getenv('CA')) {
    $db->ssl_set(null, null, getenv('CA'), null, null);
}
$db->real_connect('127.0.0.1', getenv('USER'), getenv('MYSQL_PWD'), null, (int) getenv('PORT'), null,
    getenv('CA') ? MYSQLI_CLIENT_SSL | MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT : 0);
$db->set_charset('utf8mb4');

function show(mysqli $db, $source, $result): void {
    $rows = $result ? [$result->fetch_fields(), $result->fetch_all()] : null;
    echo json_encode([$rows, $source->affected_rows, $source->insert_id, $db->warning_count, $db->info], JSON_THROW_ON_ERROR), "\n";
}

foreach (json_decode(file_get_contents($argv[1]), true) as $step) {
    echo '# ', json_encode($step), "\n";
    try {
        if (isset($step['do'])) {
            match ($step['do']) {
                'ping' => $db->stat(),
                'select_db' => $db->select_db('two'),
                'change_user' => $db->change_user(getenv('USER'), getenv('MYSQL_PWD'), 'one'),
            };
        } elseif (isset($step['args'])) {
            $statement = $db->prepare($step['sql']);
            $statement->execute($step['args']);
            do {
                show($db, $statement, $statement->get_result());
            } while ($statement->more_results() && $statement->next_result());
        } else {
            $db->multi_query(str_replace('{thread}', $db->thread_id, $step['sql']));
            do {
                show($db, $db, $db->store_result());
            } while ($db->more_results() && $db->next_result());
        }
    } catch (mysqli_sql_exception $error) {
        echo 'error ', $error->getCode(), ' ', $error->getSqlState(), ' ', $error->getMessage(), "\n";
    }
}
