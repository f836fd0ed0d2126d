"""Runs the suite with PyMySQL, and prints all that the driver shows of each result."""
import json
import os
import sys

import pymysql
from pymysql.constants import CLIENT

env = os.environ
connection = pymysql.connect(
    host="127.0.0.1", port=int(env["PORT"]), user=env["USER"], password=env["MYSQL_PWD"], autocommit=True,
    client_flag=CLIENT.MULTI_STATEMENTS, **({"ssl_ca": env["CA"]} if env["CA"] else {"ssl_disabled": True}))
actions = {"ping": lambda: connection.ping(False), "select_db": lambda: connection.select_db("two")}

with open(sys.argv[1], encoding="utf-8") as suite:
    for step in json.load(suite):
        print("#", ascii(step))
        try:
            if "do" in step:
                # PyMySQL has no COM_CHANGE_USER.
                actions.get(step["do"], lambda: None)()
                continue
            cursor = connection.cursor()
            sql = step["sql"].replace("{thread}", str(connection.thread_id()))
            cursor.execute(sql.replace("?", "%s") if "args" in step else sql, step.get("args"))
            while True:
                print(ascii([cursor.description, cursor.fetchall(), cursor.rowcount, cursor.lastrowid, cursor.warning_count]))
                if not cursor.nextset():
                    break
        except pymysql.MySQLError as error:
            print("error", ascii(error.args))
