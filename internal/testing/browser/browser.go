// Package browser measures a report's HTML page in headless Chromium. Start with [Measure].
package browser

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Hostile has HTML, Markdown and a terminal escape sequence. Tests use it wherever a cluster or a manifest can supply
// free text.
const Hostile = "</pre><script>document.title='run'</script><img src=x>```@all|\x1b[2J]"

// WindowSizes are a wide window and a narrow one.
var WindowSizes = []string{"1280,900", "500,900"}

// Page is what is measured of every page.
type Page struct {
	Title, Text string
	// Injected counts the images and scripts, of which a report has none.
	Injected int
	// Overflows is set if a line is wider than its card or the window.
	Overflows bool
}

// probe is appended to the page. It is a format that takes more fields, and stores the result in an attribute.
const probe = `<script>
const all = selector => [...document.querySelectorAll(selector)];
document.body.dataset.probe = JSON.stringify({
  title: document.title,
  text: document.body.innerText,
  injected: all("img, script").length - 1,
  overflows: document.documentElement.scrollWidth > innerWidth || all(".card").some(card => card.scrollWidth > card.clientWidth),
  %s
});
</script>`

// Measure lays a page out, and returns a Result, which should embed Page. fields are more fields for it, in JavaScript.
// They may call all(selector). The test is skipped if Chromium is missing.
func Measure[Result any](t *testing.T, page, windowSize, fields string) (result Result) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	// The content security policy is removed, so that the test checks the escaping alone.
	source := regexp.MustCompile(`<meta http-equiv[^>]*>`).ReplaceAllString(page, "") + fmt.Sprintf(probe, fields)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && r.URL.Path != "/favicon.ico" {
			t.Errorf("the page asked for %s", r.URL)
		}
		_, _ = w.Write([]byte(source))
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--window-size=" + windowSize, "--dump-dom", server.URL,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to start as root without this flag.
	}
	dom, err := exec.CommandContext(t.Context(), chromium, args...).Output()
	match := regexp.MustCompile(`data-probe="([^"]*)"`).FindSubmatch(dom)
	if err != nil || match == nil {
		t.Fatalf("%v\n%s", err, dom)
	}
	if err := json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

// CheckHostile fails the test unless the page shows Hostile as text, and everything fits.
func (p Page) CheckHostile(t *testing.T) {
	t.Helper()
	if p.Injected != 0 || !strings.Contains(p.Text, "<script>document.title='run'</script>") {
		t.Errorf("free text is not shown literally: %+v", p)
	}
	if p.Overflows {
		t.Error("a line is wider than its card or the window")
	}
}
