package plan_test

import (
	"encoding/json"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// probe is appended to the page. It measures the page after layout, and stores the result in an attribute.
const probe = `<script>
const areas = [...document.querySelectorAll("svg path[class^=c]")];
document.body.dataset.probe = JSON.stringify({
  title: document.title,
  text: document.body.innerText,
  charts: document.querySelectorAll("svg").length,
  visibleAreas: areas.filter(path => path.getBBox().height > 0).length,
  nodes: document.querySelectorAll("td i").length,
  injected: document.querySelectorAll("img, script").length - 1,
  overflows: document.documentElement.scrollWidth > innerWidth ||
    [...document.querySelectorAll(".card")].some(card => card.scrollWidth > card.clientWidth),
  timeAxes: new Set([...document.querySelectorAll("svg")].map(
    chart => [...chart.querySelectorAll("text[text-anchor=middle]")].map(tick => tick.outerHTML).join())).size,
});
</script>`

// probeResult is what probe measures.
type probeResult struct {
	Title, Text                 string
	Charts, VisibleAreas, Nodes int
	// Injected counts the images and scripts, other than the probe itself.
	Injected  int
	Overflows bool
	// TimeAxes counts the different ones among the charts.
	TimeAxes int
}

func TestTheHTMLPageRendersInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	// The content security policy is removed, so that the test checks the escaping alone.
	source := regexp.MustCompile(`<meta http-equiv[^>]*>`).ReplaceAllString(renderHTML(t, busyPlan(t)), "") + probe
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && r.URL.Path != "/favicon.ico" {
			t.Errorf("the page asked for %s", r.URL)
		}
		_, _ = w.Write([]byte(source))
	}))
	defer server.Close()

	const nodesBefore, nodesAfter = 6, 7
	for _, windowSize := range []string{"1280,900", "500,900"} {
		got := runProbe(t, chromium, server.URL, windowSize)
		if got.Title != "Plan: STUCK" || !strings.Contains(got.Text, "Already broken") {
			t.Errorf("at %s, the title is wrong or a section is missing: %+v", windowSize, got)
		}
		if got.Charts != 4 || got.VisibleAreas < 4 || got.TimeAxes != 1 || got.Nodes != nodesBefore+nodesAfter {
			t.Errorf("at %s, the charts or the nodes are wrong: %+v", windowSize, got)
		}
		if got.Injected != 0 || !strings.Contains(got.Text, "<script>document.title='run'</script>") {
			t.Errorf("at %s, free text is not shown literally: %+v", windowSize, got)
		}
		if got.Overflows {
			t.Errorf("at %s, a line is wider than its card or the window", windowSize)
		}
	}
}

// runProbe loads a page in headless Chromium, which cannot resolve any host but 127.0.0.1.
func runProbe(t *testing.T, chromium, url, windowSize string) probeResult {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--window-size=" + windowSize, "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to start as root without this flag.
	}
	dom, err := exec.CommandContext(t.Context(), chromium, args...).Output()
	match := regexp.MustCompile(`data-probe="([^"]*)"`).FindSubmatch(dom)
	if err != nil || match == nil {
		t.Fatalf("%v\n%s", err, dom)
	}
	var result probeResult
	if err := json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &result); err != nil {
		t.Fatal(err)
	}
	return result
}
