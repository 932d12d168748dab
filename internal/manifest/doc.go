// Package manifest reads Kubernetes objects from YAML and JSON files, and reports errors with their file and line.
//
// There are two readers:
//
//   - [Source.Read] (source.go) reads the manifests that -f and -k name. It calls [Parse] (parse.go), which
//     holds a whole file in memory so that a later error can be traced to its line. Start there.
//   - [Stream] (stream.go) reads a snapshot of a cluster, which can take gigabytes, one object at a time.
//
// Both limit the size and depth of their input, so that a hostile file cannot exhaust memory.
package manifest
