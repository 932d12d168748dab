// Package install tests each way of installing Muster, from outside the checkout. Each test installs the
// programs, and then runs them with requireCanaryPauses.
package install

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

const module = "github.com/muster-k8s/muster"

// runTool runs a build tool in an empty folder, and returns its output. Unlike harness.Shell it sets no time
// limit, and it keeps this process's environment so that Go finds its caches.
func runTool(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = t.TempDir()
	command.Env = append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// requireCanaryPauses uses the programs installed in a folder, from another working directory. It starts a
// cluster, plans a release, and checks that applying the release pauses at its canary step.
func requireCanaryPauses(t *testing.T, folder string) {
	shell := harness.NewShell(t)
	muster := filepath.Join(folder, "muster")
	example, err := os.ReadFile(harness.Root("examples", "canary.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shell.Run("", muster, "down", "--purge") })
	shell.Env = []string{strings.TrimPrefix(shell.Run("", muster, "up", "--detach"), "export ")}
	shell.Run(string(example), muster, "apply", "-f", "-")
	release := strings.ReplaceAll(string(example), "nginx:1.28", "nginx:1.29")
	shell.Run(release, muster, "plan", "-f", "-")
	if result := shell.Try(release, muster, "apply", "-f", "-"); result.ExitCode != harness.ExitPaused {
		t.Errorf("the release is not resting at its pause: %+v", result)
	}
}

func TestMakeInstallWorks(t *testing.T) {
	folder := t.TempDir()
	runTool(t, []string{"GOBIN=" + folder}, "make", "-C", harness.Root(), "install")
	requireCanaryPauses(t, folder)
}

// This test installs the last commit, not the working tree. Go fetches the commit with git from a local
// repository, and the dependencies from the module cache.
func TestGoInstallFromAGitURLWorks(t *testing.T) {
	folder := t.TempDir()
	commit := runTool(t, nil, "git", "-C", harness.Root(), "rev-parse", "HEAD")
	origin := filepath.Join(t.TempDir(), "muster.git")
	runTool(t, nil, "git", "init", "--quiet", "--bare", origin)
	runTool(t, nil, "git", "-C", origin, "fetch", "--quiet", "--update-shallow", harness.Root(), commit+":refs/heads/main")
	runTool(t, nil, "git", "-C", origin, "symbolic-ref", "HEAD", "refs/heads/main")
	env := []string{
		"GOBIN=" + folder, "GOPRIVATE=" + module, "GONOPROXY=" + module, "GOSUMDB=off",
		"GOPROXY=file://" + runTool(t, nil, "go", "env", "GOMODCACHE") + "/cache/download",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	for _, program := range []string{"muster", "muster-apiserver"} {
		runTool(t, env, "go", "install", module+"/cmd/"+program+"@"+commit)
	}
	requireCanaryPauses(t, folder)
}

func TestTheReleaseArchiveWorks(t *testing.T) {
	archives, _ := filepath.Glob(harness.Root("dist", "*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"))
	if len(archives) != 1 {
		t.Fatalf("dist has %v; \"make test-install\" builds the one for this machine", archives)
	}
	archive, archiveErr := os.ReadFile(archives[0])
	sums, sumsErr := os.ReadFile(harness.Root("dist", "SHA256SUMS"))
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), filepath.Base(archives[0])); !strings.Contains(string(sums), want) {
		t.Errorf("SHA256SUMS lacks %q: %v", want, errors.Join(archiveErr, sumsErr))
	}
	folder := t.TempDir()
	runTool(t, nil, "tar", "-xzf", archives[0], "--strip-components=1", "-C", folder)
	requireCanaryPauses(t, folder)
}
