package manifest

import (
	"bytes"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func kustomize(folder string) ([]Object, error) {
	files := &recordingFileSystem{FileSystem: filesys.MakeFsOnDisk()}
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, folder)
	if err != nil {
		return nil, files.explain(folder, err)
	}
	data, err := resources.AsYaml()
	if err != nil {
		return nil, &Error{File: folder, Err: err}
	}
	return Parse(folder+" (as built by kustomize)", bytes.NewReader(data))
}

// recordingFileSystem remembers the last file that kustomize has read.
type recordingFileSystem struct {
	filesys.FileSystem
	lastPath string
}

func (f *recordingFileSystem) ReadFile(path string) ([]byte, error) {
	data, err := f.FileSystem.ReadFile(path)
	if err == nil {
		f.lastPath = path
	}
	return data, err
}

// explain gives a syntax error its file and line. kustomize counts lines from the start of a document, and has no
// typed error left by the time that it returns one.
func (f *recordingFileSystem) explain(folder string, err error) error {
	if strings.Contains(err.Error(), "MalformedYAMLError") {
		data, _ := f.FileSystem.ReadFile(f.lastPath) // Without the file, kustomize's own error stands.
		for _, syntaxErr := range yamlDocuments(data, nil) {
			if syntaxErr != nil {
				return withFileName(f.lastPath, syntaxErr)
			}
		}
	}
	return &Error{File: folder, Err: err}
}
