package plan_test

import (
	"bytes"
	"encoding/json"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// hostile stands wherever the cluster or a manifest can put free text.
const hostile = "</pre><script>document.title='run'</script><img src=x>```@all|\x1b[2J]"

func busyPlan(t *testing.T) *plan.Report {
	t.Helper()
	s := transcript.NewSession(1)
	quoted, _ := json.Marshal(hostile)
	_, err := s.Run(strings.ReplaceAll(`
nodes 6 cpu=4
apply node/node-1 labels={topology.kubernetes.io/zone: HOSTILE}
apply web replicas=8 cpu=500m ready-after=10s
apply sts/db replicas=3
apply ds/agent
apply broken outcome=crash-loop pod.nodeSelector={kubernetes.io/hostname: node-2}
wait 5m
propose web replicas=8 cpu=500m ready-after=10s image=v2 steps="2, pause, 50%, pause 1m"
propose picky pod.nodeSelector={pool: HOSTILE} pod.schedulerName=HOSTILE`, "HOSTILE", string(quoted)))
	if err != nil {
		t.Fatal(err)
	}
	report, err := s.Plan("--muster", "--lose-zone=zone-a", "--drain=node-4", "--add-nodes=1", "--like=node-1")
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func page(t *testing.T, report *plan.Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := report.HTML(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// renderAllFormats returns the report as JSON, text, Markdown and HTML, one after another.
func renderAllFormats(t *testing.T, report *plan.Report) string {
	t.Helper()
	data, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	return string(data) + report.Text(80) + report.Markdown() + page(t, report)
}

func TestTheSameInputGivesTheSameBytes(t *testing.T) {
	first := renderAllFormats(t, busyPlan(t))
	for range 5 {
		if again := renderAllFormats(t, busyPlan(t)); again != first {
			t.Fatalf("two plans differ:\n%s\n%s", first, again)
		}
	}
}

func TestTextStaysTextInATerminalAndInMarkdown(t *testing.T) {
	report := busyPlan(t)
	if text := report.Text(0); strings.Contains(text, "\x1b") || !strings.Contains(text, `\x1b[2J`) {
		t.Errorf("the text is:\n%s", text)
	}
	markdown := report.Markdown()
	prose := regexp.MustCompile("(?s)````text\n.*?\n````\n|```text\n[^`]*```\n").ReplaceAllString(markdown, "")
	if !strings.Contains(prose, `\<script\>`) || regexp.MustCompile("[^\\\\](<script|<img|`|@all|\x1b)").MatchString(prose) {
		t.Errorf("outside its code blocks, the Markdown is:\n%s", prose)
	}
}

// probe is added to the page, and reports on it once it is laid out.
const probe = `<script>
const drawn = [...document.querySelectorAll("svg path[class^=c]")].filter(path => path.getBBox().height > 0);
document.body.dataset.probe = JSON.stringify({
  title: document.title, charts: document.querySelectorAll("svg").length, drawn: drawn.length, nodes: document.querySelectorAll("td i").length,
  foreign: document.querySelectorAll("img, script").length - 1, overflows: document.documentElement.scrollWidth > innerWidth, text: document.body.innerText,
});
</script>`

func TestThePageInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	// Without its content security policy, the page has only its escaping to rely on.
	source := regexp.MustCompile(`<meta http-equiv[^>]*>`).ReplaceAllString(page(t, busyPlan(t)), "") + probe
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && r.URL.Path != "/favicon.ico" {
			t.Errorf("the page asked for %s", r.URL)
		}
		_, _ = w.Write([]byte(source))
	}))
	defer server.Close()
	for _, size := range []string{"1280,900", "500,900"} {
		args := []string{
			"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--window-size=" + size, "--dump-dom", server.URL,
		}
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // it will not start as root otherwise
		}
		dom, err := exec.CommandContext(t.Context(), chromium, args...).Output()
		found := regexp.MustCompile(`data-probe="([^"]*)"`).FindSubmatch(dom)
		if err != nil || found == nil {
			t.Fatalf("%v\n%s", err, dom)
		}
		var got struct {
			Title, Text                   string
			Charts, Drawn, Nodes, Foreign int
			Overflows                     bool
		}
		if err := json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &got); err != nil {
			t.Fatal(err)
		}
		if got.Title != "Plan: STUCK" || got.Charts != 4 || got.Drawn < 4 || got.Nodes != 6+7 || got.Foreign != 0 || got.Overflows ||
			!strings.Contains(got.Text, "<script>document.title='run'</script>") || !strings.Contains(got.Text, "Already broken") {
			t.Errorf("at %s: %+v", size, got)
		}
	}
}
