package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/konfig"
)

// Source says where to read manifests. It holds the values of the flags -f, -R and -k.
type Source struct {
	// Paths are files, folders, or "-" for Stdin.
	Paths []string
	// Recursive includes the subfolders of the folders in Paths.
	Recursive bool
	// Kustomization is a folder to build with kustomize, or "" for none.
	Kustomization string
	// Stdin must be set if Paths has "-".
	Stdin io.Reader
	// OnSkip is called for each YAML or JSON file in a folder that is skipped because it is not a manifest.
	// It must be set if Paths has a folder.
	OnSkip func(path, why string)
}

// IsSet reports whether the user named any input.
func (s Source) IsSet() bool { return len(s.Paths) > 0 || s.Kustomization != "" }

// Read returns the objects of Paths in order, and then those of the kustomization. It stops at the first
// error. Input without any object is an error too.
func (s Source) Read() ([]Object, error) {
	var objects []Object
	for _, path := range s.Paths {
		found, err := s.readPath(path)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	if s.Kustomization != "" {
		built, err := kustomize(s.Kustomization)
		if err != nil {
			return nil, err
		}
		objects = append(objects, built...)
	}
	if len(objects) == 0 {
		return nil, s.emptyError()
	}
	return objects, nil
}

func (s Source) emptyError() error {
	where := strings.Join(append(slices.Clip(s.Paths), s.Kustomization), " ")
	if !s.Recursive && slices.ContainsFunc(s.Paths, isFolder) {
		return fmt.Errorf("no objects found in %s; -R looks in subfolders too", strings.TrimSpace(where))
	}
	return fmt.Errorf("no objects found in %s", strings.TrimSpace(where))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s Source) readPath(path string) ([]Object, error) {
	switch {
	case path == "-":
		return Parse("standard input", s.Stdin)
	case strings.Contains(path, "://"):
		return nil, &Error{File: path, Err: errors.New("URLs are not fetched; download it, or pipe it to -f -")}
	case isFolder(path):
		return s.readFolder(path)
	}
	return readFile(path)
}

func readFile(path string) ([]Object, error) { return (&parser{file: path}).parseFile() }

func (p *parser) parseFile() ([]Object, error) {
	file, err := os.Open(p.file)
	if err != nil {
		return nil, pathError(p.file, err)
	}
	defer file.Close()
	return p.parse(file)
}

// ReadSettings reads a configuration file, such as a KubeSchedulerConfiguration, into a Go type. The file must
// hold exactly one object of the given kind, which needs no name. Unknown fields are errors.
func ReadSettings(path string, kind schema.GroupVersionKind, into runtime.Object) (Object, error) {
	objects, err := (&parser{file: path, allowUnnamed: true}).parseFile()
	if err != nil {
		return Object{}, err
	}
	if len(objects) != 1 || objects[0].GroupVersionKind() != kind {
		return Object{}, &Error{File: path, Err: fmt.Errorf("the file must hold one %s, of %s", kind.Kind, kind.GroupVersion())}
	}
	return objects[0], decodeStrictly(objects[0], into)
}

func (s Source) readFolder(folder string) ([]Object, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, pathError(folder, err)
	}
	var objects []Object
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		var found []Object
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			continue
		case entry.IsDir() && s.Recursive:
			found, err = s.readFolder(path)
		case slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name()):
			s.OnSkip(path, "it is a kustomization, which -k applies")
		case !isFolder(path) && hasManifestExtension(path):
			found, err = s.readIfManifest(path)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func hasManifestExtension(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".yaml" || extension == ".yml" || extension == ".json"
}

// readIfManifest reads a file that was found in a folder. It skips files such as Helm values, but not a file
// that mentions apiVersion, which is more likely to be a manifest with an error.
func (s Source) readIfManifest(path string) ([]Object, error) {
	objects, err := readFile(path)
	if errors.Is(err, errNotAnObject) && len(objects) == 0 && lacksAPIVersion(path) {
		s.OnSkip(path, "it holds no Kubernetes objects")
		return nil, nil
	}
	return objects, err
}

// lacksAPIVersion reports whether a file can be read, and nowhere has the word apiVersion.
func lacksAPIVersion(path string) bool {
	data, err := os.ReadFile(path)
	// Removing zero bytes lets the search find the word in UTF-16 too.
	data = bytes.ReplaceAll(data, []byte{0}, nil)
	return err == nil && !bytes.Contains(data, []byte("apiVersion"))
}
