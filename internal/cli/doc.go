// Package cli implements the muster command. It parses flags, connects to the cluster and prints results, and
// leaves the work itself to the packages under internal/app and internal/analysis.
//
// Start at root.go, which lists the subcommands and turns errors into exit statuses. Each subcommand is in a file
// of its own name, and its newX function declares its flags and help text. The other files are shared:
//
//   - connect.go loads the kubeconfig, and ref.go parses and prints object names.
//   - flags.go has the flags that several commands take, and complete.go has shell completion.
//   - output.go, terminal.go and progress.go write the output.
//
// docs_test.go checks that the manual mentions every command and flag, and that it uses no others.
package cli
