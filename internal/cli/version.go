package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

const modulePath = "github.com/muster-k8s/muster"

// moduleVersion returns the version of a module that is linked into this program, or "" if the build recorded
// none.
func moduleVersion(path string) string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	// Muster is a dependency, and not the main module, in a program that adds scheduler plugins.
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path == path && strings.HasPrefix(module.Version, "v") {
			return module.Version
		}
	}
	return ""
}

func buildVersion() string { return cmp.Or(moduleVersion(modulePath), "devel") }

type versionReport struct {
	SchemaVersion int    `json:"schemaVersion"`
	Version       string `json:"version"`
	Kubernetes    string `json:"kubernetes"`
	Go            string `json:"go"`
	Platform      string `json:"platform"`
}

func newVersion() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  muster version -o json",
		Args:    cobra.NoArgs,
	}
	output := addFormatFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		report := versionReport{
			SchemaVersion: schemaVersion,
			Version:       buildVersion(),
			// Kubernetes v1.X.Y publishes its libraries as v0.X.Y.
			Kubernetes: strings.Replace(moduleVersion("k8s.io/api"), "v0.", "v1.", 1),
			Go:         runtime.Version(),
			Platform:   runtime.GOOS + "/" + runtime.GOARCH,
		}
		if *output == formatJSON {
			return printJSON(command, report)
		}
		printResult(command, "muster %s (Kubernetes %s, %s, %s)", report.Version, report.Kubernetes, report.Go, report.Platform)
		return nil
	}
	return command
}
