package parity

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// recipeValues matches the values for --controllers in the manual's recipes for kubeadm and k3s, and the names that
// it adds for deploy/all.
var recipeValues = regexp.MustCompile("(?:value: \"|- controllers\\+?=|also turn off `)([-*][^\"`\n]+)")

func TestEveryReleaseKnowsTheControllersInTheManualsRecipes(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(harness.Root("docs", "clusters.md"))
	if err != nil {
		t.Fatal(err)
	}
	// kube-controller-manager validates all of its flags before it reads the kubeconfig. A name that does not exist shows
	// that it has got as far as that.
	args := []string{"--secure-port=0", "--kubeconfig=missing", "--controllers=-no-such-controller"}
	for _, match := range recipeValues.FindAllSubmatch(manual, -1) {
		args = append(args, "--controllers="+string(match[1]))
	}
	for name := range strings.SplitSeq(harness.StockControllers, ",") {
		if !strings.Contains(strings.Join(args, " "), "-"+name) {
			t.Errorf("no recipe turns off %s: %v", name, args)
		}
	}
	check := func(program string, args ...string) {
		complaints := harness.NewShell(t).Try("", program, args...).Stderr
		if !strings.Contains(complaints, "no-such-controller") || strings.Count(complaints, "known controllers") != 1 {
			t.Errorf("%s says:\n%s", program, complaints)
		}
	}
	check("stock", append([]string{"kube-controller-manager"}, args...)...)
	for _, release := range filepath.SplitList(os.Getenv("MUSTER_KUBERNETES")) {
		check(filepath.Join(release, "kube-controller-manager"), args...)
	}
}
