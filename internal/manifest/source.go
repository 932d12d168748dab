package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Source is where to read manifests, as -f, -R and -k give it.
type Source struct {
	// Paths are files, folders or "-".
	Paths         []string
	Recursive     bool
	Kustomization string
	Stdin         io.Reader
	// OnSkip is told of each file in a folder that looks like a manifest and is none.
	OnSkip func(path, why string)
}

// IsSet reports whether the source names anything.
func (s Source) IsSet() bool { return len(s.Paths) > 0 || s.Kustomization != "" }

// Read returns every object, or the first mistake. Finding none is a mistake.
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

// ReadSettings reads a configuration file, which holds one object of the given kind.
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

func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &Error{File: path, Err: err}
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
		case entry.IsDir() && s.Recursive:
			found, err = s.readFolder(path)
		case slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name()):
			s.OnSkip(path, "it is a kustomization, which -k applies")
		case !isFolder(path) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			found, err = s.readIfManifest(path)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// readIfManifest skips a file, such as Helm values, that mentions no apiVersion at all.
func (s Source) readIfManifest(path string) ([]Object, error) {
	objects, err := readFile(path)
	if errors.Is(err, errNotAnObject) && len(objects) == 0 {
		if data, readErr := os.ReadFile(path); readErr == nil && !bytes.Contains(bytes.ReplaceAll(data, []byte{0}, nil), []byte("apiVersion")) {
			s.OnSkip(path, "it holds no Kubernetes objects")
			return nil, nil
		}
	}
	return objects, err
}

func kustomize(folder string) ([]Object, error) {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), folder)
	var data []byte
	if err == nil {
		data, err = resources.AsYaml()
	}
	if err != nil {
		return nil, &Error{File: folder, Err: err}
	}
	return Parse(folder+" (as built by kustomize)", bytes.NewReader(data))
}
