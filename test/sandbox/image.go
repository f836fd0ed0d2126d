//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
)

// layer is a root file system in the making, as a tar in memory. Its first error sticks.
// It records no times or owners, so that equal files give equal bytes.
type layer struct {
	buffer bytes.Buffer
	writer *tar.Writer
	has    map[string]bool
	err    error
}

func newLayer() *layer {
	l := &layer{has: map[string]bool{"/": true}}
	l.writer = tar.NewWriter(&l.buffer)
	return l
}

func (l *layer) add(header tar.Header, content []byte) {
	if l.has[header.Name] {
		return
	}
	l.has[header.Name] = true
	l.addFolder(path.Dir(header.Name), 0o755)
	header.Name, header.Size = strings.TrimPrefix(header.Name, "/"), int64(len(content))
	if l.err == nil {
		l.err = l.writer.WriteHeader(&header)
	}
	if l.err == nil {
		_, l.err = l.writer.Write(content)
	}
}

func (l *layer) addFolder(name string, mode int64) {
	l.add(tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}, nil)
}

func (l *layer) addLink(name, target string) {
	l.add(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, nil)
}

func (l *layer) addFile(name string, content []byte) {
	l.add(tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755}, content)
}

func (l *layer) read(source string) []byte {
	content, err := os.ReadFile(source)
	l.err = errors.Join(l.err, err)
	return content
}

// imageConfig is the part of the OCI image configuration that says how to run a container.
type imageConfig struct {
	User       string   `json:",omitempty"`
	Env        []string `json:",omitempty"`
	Entrypoint []string `json:",omitempty"`
	Cmd        []string `json:",omitempty"`
}

// importImage hands containerd a one-layer image in the format of `docker save`, which needs no compression.
func importImage(l *layer, config imageConfig, tags ...string) error {
	if err := errors.Join(l.err, l.writer.Close()); err != nil {
		return fmt.Errorf("build image %s: %w", tags[0], err)
	}
	fmt.Println("Importing", strings.Join(tags, ", "))
	type rootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	}
	configJSON, configErr := json.Marshal(struct {
		Architecture string      `json:"architecture"`
		OS           string      `json:"os"`
		Config       imageConfig `json:"config"`
		RootFS       rootFS      `json:"rootfs"`
	}{runtime.GOARCH, "linux", config, rootFS{"layers", []string{fmt.Sprintf("sha256:%x", sha256.Sum256(l.buffer.Bytes()))}}})
	manifestJSON, manifestErr := json.Marshal([]struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", tags, []string{"layer.tar"}}})
	if err := errors.Join(configErr, manifestErr); err != nil {
		return err
	}

	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		archive := &layer{writer: tar.NewWriter(writer), has: map[string]bool{"/": true}}
		archive.addFile("/manifest.json", manifestJSON)
		archive.addFile("/config.json", configJSON)
		archive.addFile("/layer.tar", l.buffer.Bytes())
		writer.CloseWithError(errors.Join(archive.err, archive.writer.Close()))
	}()
	cmd := exec.Command("ctr", "images", "import", "-")
	cmd.Stdin = reader
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("import image %s: %w\n%s", tags[0], err, output)
	}
	return nil
}
