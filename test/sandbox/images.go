//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// imageStore builds the images that containerd does not have yet.
type imageStore struct {
	checkout checkout
	present  []string
}

func openImageStore(c checkout) (imageStore, error) {
	list, err := run("ctr", "images", "list", "--quiet")
	return imageStore{c, strings.Fields(list)}, err
}

func (s imageStore) has(name string) bool {
	return slices.Contains(s.present, "docker.io/library/"+name)
}

// programLayer holds programs from bin/ in its root folder.
func (s imageStore) programLayer(programs ...string) *layer {
	l := newLayer()
	for _, program := range programs {
		l.addFile("/"+program, l.read(s.checkout.path("bin/"+program)))
	}
	return l
}

func (s imageStore) ensurePause() error {
	const name = "pause:sandbox"
	if s.has(name) {
		return nil
	}
	return importImage(s.programLayer("pause"), imageConfig{User: "65535:65535", Entrypoint: []string{"/pause"}}, name)
}

// ensureProduct returns the image's tag, a hash of its content. The first program names the image and is its entrypoint.
func (s imageStore) ensureProduct(programs ...string) (tag string, err error) {
	l := s.programLayer(programs...)
	tag = fmt.Sprintf("%x", sha256.Sum256(l.buffer.Bytes()))[:12]
	name := programs[0] + ":" + tag
	if l.err == nil && s.has(name) {
		return tag, nil
	}
	return tag, importImage(l, imageConfig{User: "65532:65532", Entrypoint: []string{"/" + programs[0]}}, name)
}

const mysqlHome = "/opt/mysql"

// hostUtilities let a person or a test look around in a MySQL pod.
var hostUtilities = []string{"sh", "cat", "cp", "ls", "mkdir", "rm", "sleep"}

// ensureMySQL builds an image from conda-forge's MySQL, under the official image's tags: 8.4.2 is also 8.4.
func (s imageStore) ensureMySQL(version string) error {
	series := regexp.MustCompile(`^(\d+\.\d+)\.\d+$`).FindStringSubmatch(version)
	if series == nil {
		return fmt.Errorf("MySQL version %q is not of the form 8.4.2", version)
	}
	if s.has("mysql:" + version) {
		return nil
	}
	prefix := s.checkout.path(".tools/mysql-" + version)
	binaries, err := filepath.Glob(globEscaper.Replace(prefix) + "/lib/plugin/*.so")
	if err != nil {
		return err
	}
	binaries = append(binaries, prefix+"/bin/mysqld", prefix+"/bin/mysql")
	for _, utility := range hostUtilities {
		path, err := exec.LookPath(utility)
		if err != nil {
			return err
		}
		binaries = append(binaries, path)
	}
	libraries, err := sharedLibraries(binaries)
	if err != nil {
		return err
	}

	l := newLayer()
	l.buffer.Grow(256 << 20)
	add := func(path string) {
		target := path
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			target = mysqlHome + rest
		} else if slices.Contains(hostUtilities, filepath.Base(path)) {
			target = "/bin/" + filepath.Base(path)
		}
		if !l.has[target] {
			l.addFile(target, relocate(l.read(path), prefix, mysqlHome))
		}
	}
	for _, path := range slices.Concat(binaries, libraries) {
		add(path)
	}
	for _, folder := range []string{"english", "charsets"} {
		err := filepath.WalkDir(prefix+"/share/mysql/"+folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				add(path)
			}
			return err
		})
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	l.addFolder("/tmp", 0o1777)
	l.addLink("/usr/bin", "../bin")
	l.addFile("/etc/passwd", []byte("root:x:0:0::/:/bin/sh\nmysql:x:999:999::/var/lib/mysql:/bin/sh\n"))
	l.addFile("/etc/group", []byte("root:x:0:\nmysql:x:999:\n"))
	config := imageConfig{Env: []string{"PATH=" + mysqlHome + "/bin:/bin"}, Cmd: []string{"mysqld"}}
	return importImage(l, config, "mysql:"+version, "mysql:"+series[1])
}

var (
	globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	lddLine     = regexp.MustCompile(`(?m)^\t(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$`)
)

// sharedLibraries lists what the binaries load, the loader included.
func sharedLibraries(binaries []string) ([]string, error) {
	listing, err := run("ldd", binaries...)
	if err != nil {
		return nil, err
	}
	var libraries []string
	for _, match := range lddLine.FindAllStringSubmatch(listing, -1) {
		libraries = append(libraries, filepath.Clean(match[1]))
	}
	slices.Sort(libraries)
	return slices.Compact(libraries), nil
}

// relocate rewrites the install prefix that conda put into a binary's C strings, such as the default plugin_dir.
// The new prefix must not be the longer one: each string is padded with zeros, so that no offset changes.
func relocate(binary []byte, from, to string) []byte {
	for rest := binary; ; {
		start := bytes.Index(rest, []byte(from))
		if start < 0 {
			return binary
		}
		text, after, _ := bytes.Cut(rest[start:], []byte{0})
		clear(text[copy(text, bytes.ReplaceAll(text, []byte(from), []byte(to))):])
		rest = after
	}
}
