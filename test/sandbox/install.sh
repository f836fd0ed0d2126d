#!/usr/bin/env bash
# Installs one pinned tool under .tools and links its programs into .tools/bin.
# It needs no privileges, and does nothing when the same pin is already there.
#
#   install.sh conda NAME 'SPEC...' [PROGRAM...]   from conda-forge
#   install.sh deb   NAME PACKAGE   PROGRAM...     from apt's sources, or else the host's own copy
#   install.sh go    NAME PATH@VERSION             with go install
set -euo pipefail
umask 022

kind=$1 name=$2 source=$3
shift 3
tools=$(cd "$(dirname "$0")/../.." && pwd -P)/.tools
prefix=$tools/$name
stamp=$tools/stamps/$name
pin="$kind $source $* $prefix" # conda writes the prefix into programs, so a moved checkout installs again

die() { echo "$*" >&2; exit 1; }
installed() { [[ -f $stamp && $(<"$stamp") == "$pin" ]]; }

install_conda() {
	local conda program
	conda=$(command -v micromamba || command -v mamba || command -v conda) ||
		die "micromamba, mamba or conda is needed: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	# shellcheck disable=SC2086 # one word for each package
	"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $source >/dev/null
	for program; do
		[[ -x $prefix/bin/$program ]] || die "$source has no program called $program"
		ln -sfn "../$name/bin/$program" "$tools/bin/$program"
	done
}

install_deb() {
	command -v apt-get >/dev/null || { link_host "$@"; return; }
	# Private package lists let an ordinary user refresh them.
	local apt=(apt-get -qq -o "Dir::State::Lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt" -o "APT::Sandbox::User=$(id -un)")
	local packages archive program
	if [[ -z $(find "$tools/apt/updated" -mmin -60 2>/dev/null) ]]; then
		mkdir -p "$tools/apt/lists/partial" "$tools/apt/archives/partial"
		"${apt[@]}" update 2> >(grep -v '^rm: ' >&2)
		touch "$tools/apt/updated"
	fi
	packages=$("${apt[@]}" install --simulate --no-install-recommends "$source" | awk '$1 == "Inst" { print $2 }')
	mkdir -p "$prefix"
	# shellcheck disable=SC2086 # one word for each package
	(cd "$prefix" && "${apt[@]}" download "$source" $packages)
	for archive in "$prefix"/*.deb; do
		dpkg-deb --extract "$archive" "$prefix"
		rm "$archive"
	done
	for program; do wrap "$program"; done
}

# wrap points an unpacked program at the libraries, scripts and plugins unpacked with it.
# Paths are relative, because the sandbox mounts .tools somewhere else.
wrap() {
	local path lib
	path=$(cd "$prefix" && find . -type f -path "*bin/$1" | head -n 1)
	[[ $path ]] || die "$source has no program called $1"
	lib=lib/$(uname -m)-linux-gnu
	rm -f "$tools/bin/$1"
	if [[ ! -d $prefix/usr/$lib && ! -d $prefix/$lib && ! -d $prefix/usr/share/sysbench ]]; then
		ln -s "../$name/${path#./}" "$tools/bin/$1"
		return
	fi
	{
		echo '#!/bin/sh'
		echo "root=\${0%/*}/../$name"
		echo "export LD_LIBRARY_PATH=\"\$root/usr/$lib:\$root/$lib\""
		[[ -d $prefix/usr/share/sysbench ]] && echo 'export LUA_PATH="./?.lua;$root/usr/share/sysbench/?.lua;;"'
		[[ -d $prefix/usr/$lib/libmariadb3 ]] && echo "export MARIADB_PLUGIN_DIR=\"\$root/usr/$lib/libmariadb3/plugin\""
		echo "exec \"\$root/${path#./}\" \"\$@\""
	} >"$tools/bin/$1"
	chmod +x "$tools/bin/$1"
}

link_host() {
	local program path
	for program; do
		rm -f "$tools/bin/$program"
		path=$(PATH=$PATH:/usr/sbin:/sbin command -v "$program") || die "$program is needed: install your system's $source package"
		ln -s "$path" "$tools/bin/$program"
	done
}

install_go() { GOBIN=$tools/bin go install "$source"; }

installed && exit
mkdir -p "$tools/bin" "$tools/stamps"
if command -v flock >/dev/null; then
	exec 9>"$tools/stamps/$kind.lock"
	flock 9
	installed && exit
fi
echo "Installing $source"
rm -rf "$prefix" "$stamp"
"install_$kind" "$@"
# The sandbox runs these programs under another uid.
chmod a+rx "$tools" "$tools/bin"
[[ -d $prefix ]] && chmod -R a+rX "$prefix"
echo "$pin" >"$stamp"
