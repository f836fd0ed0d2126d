#!/usr/bin/env bash
# Installs the drivers of the compatibility suite under .tools, as the programs
# python-pymysql, node-mysql2, java-mariadb and php-mysqli. It does nothing when they are there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)
tools=$(dirname "$(dirname "$here")")/.tools
install=$here/../sandbox/install.sh
mysql2=3.26.1

# program NAME COMMAND writes a program that runs COMMAND, in which $root is .tools.
program() {
	printf '#!/bin/sh\nroot=${0%%/*}/..\n%s "$@"\n' "$2" >"$tools/bin/$1"
	chmod a+rx "$tools/bin/$1"
}

"$install" conda drivers 'python=3.12 pymysql=1.2.0 cryptography nodejs=22'
program python-pymysql 'exec "$root/drivers/bin/python" -I'

if ! grep -qs "\"version\": \"$mysql2\"" "$tools/mysql2/node_modules/mysql2/package.json"; then
	echo "Installing mysql2@$mysql2"
	PATH=$tools/drivers/bin:$PATH npm install --prefix "$tools/mysql2" --silent --ignore-scripts \
		--no-audit --no-fund --no-update-notifier "mysql2@$mysql2"
fi
program node-mysql2 'NODE_PATH="$root/mysql2/node_modules" exec "$root/drivers/bin/node"'

# Debian has MariaDB's Connector/J, and not Oracle's. Running a source file takes the compiler module.
command -v apt-get >/dev/null && "$install" deb libmariadb-java libmariadb-java
jar=usr/share/java/mariadb-java-client.jar
if [[ -f $tools/libmariadb-java/$jar ]]; then
	jar=\$root/libmariadb-java/$jar
elif [[ -f /$jar ]]; then
	jar=/$jar
else
	echo "MariaDB Connector/J is needed as /$jar: install your system's package for it" >&2
	exit 1
fi
if java --list-modules 2>/dev/null | grep '^jdk.compiler@' >/dev/null; then
	java=$(command -v java)
else
	"$install" conda openjdk 'openjdk=17'
	java=\$root/openjdk/bin/java
fi
program java-mariadb "exec \"$java\" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Dfile.encoding=UTF-8 -cp \"$jar\""

# conda-forge builds PHP without mysqli.
if php -m 2>/dev/null | grep -x mysqli >/dev/null; then
	program php-mysqli "exec '$(command -v php)'"
	exit
fi
command -v apt-get >/dev/null || { echo "PHP with mysqli is needed: install your system's packages for them" >&2; exit 1; }
"$install" deb php php-cli
"$install" deb php-mysql php-mysql
cd "$tools"
php=$(find php -type f -path '*/bin/php[0-9]*' | head -n 1)
modules=$(dirname "$(find php-mysql -name mysqli.so | head -n 1)")
lib=usr/lib/$(uname -m)-linux-gnu
program php-mysqli "LD_LIBRARY_PATH=\"\$root/php/$lib:\$root/php/${lib#usr/}\" exec \"${php:+\$root/}${php:-php}\" -n \
-d \"extension_dir=\$root/$modules\" -d extension=mysqlnd -d extension=mysqli"
