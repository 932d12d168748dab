package manager

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller/registry"
)

var rewrite = flag.Bool("rewrite", false, "write the RBAC in deploy/ instead of checking it")

func TestDeployHasTheGeneratedRBACRules(t *testing.T) {
	for _, base := range []struct{ folder, account, controllers, schedulerName string }{
		{"scheduler", "muster-scheduler", "scheduler", "muster"},
		{"controllers", "muster", "*,-nodelifecycle,-scheduler", ""},
		{"all", "muster", "*", ""},
	} {
		var config registry.Config
		config.Controllers, _ = registry.Parse(strings.Split(base.controllers, ","))
		config.Gates, _ = registry.ParseGates("")
		config.Scheduler.SchedulerName = base.schedulerName
		want := "# Written by \"go test ./internal/app/manager -rewrite\", from what the controllers watch and write.\n"
		for _, object := range RBACRulesFor(config).Objects(base.account) {
			document, err := yaml.Marshal(object)
			if err != nil {
				t.Fatal(err)
			}
			want += "---\n" + string(document)
		}
		path := "../../../deploy/" + base.folder + "/rbac.yaml"
		if *rewrite {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s: %v\n%s", path, err, cmp.Diff(want, string(got)))
		}
	}
}
