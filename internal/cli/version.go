package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

const modulePath = "github.com/muster-k8s/muster"

// moduleVersion returns the version of a module that is linked in, or "".
func moduleVersion(path string) string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path == path && strings.HasPrefix(module.Version, "v") {
			return module.Version
		}
	}
	return ""
}

func buildVersion() string { return cmp.Or(moduleVersion(modulePath), "devel") }

func newVersion() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  muster version -o json", Args: cobra.NoArgs}
	output := addFormatFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		report := struct {
			SchemaVersion int    `json:"schemaVersion"`
			Version       string `json:"version"`
			Kubernetes    string `json:"kubernetes"`
			Go            string `json:"go"`
			Platform      string `json:"platform"`
		}{schemaVersion, buildVersion(), strings.Replace(moduleVersion("k8s.io/api"), "v0.", "v1.", 1), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *output == formatJSON {
			return printJSON(command, report)
		}
		printResult(command, "muster %s (Kubernetes %s, %s, %s)", report.Version, report.Kubernetes, report.Go, report.Platform)
		return nil
	}
	return command
}
