// Package dashboard tests "muster ui" in headless Chromium, on real clusters. Start with release_test.go.
package dashboard

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster-k8s/muster/test/harness"
)

// tab is a tab of a browser. It fails the test if a script throws, or if the content security policy refuses something.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser starts a Chromium that can reach nothing but 127.0.0.1, and returns its first tab.
func newBrowser(t *testing.T) *tab {
	t.Helper()
	home := t.TempDir()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.LookPathOrSkip(t, "chromium")),
		chromedp.Env("HOME="+home),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WindowSize(wide, 800))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	return (&tab{t: t, ctx: ctx}).newTab()
}

// newTab opens another tab, which shares the cookies.
func (p *tab) newTab() *tab {
	ctx, closeTab := chromedp.NewContext(p.ctx)
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				p.t.Errorf("the browser reports: %s", message)
			}
		}
	})
	p.t.Cleanup(func() {
		closeTab()
		listener.Wait()
	})
	return &tab{t: p.t, ctx: ctx}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Timeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) open(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate(url))
}

// evaluate tries again while the tab is between two pages, or while the expression throws.
func evaluate[Result any](p *tab, expression string) (result Result) {
	p.t.Helper()
	harness.Eventually(p.t, func() (err error) {
		result, err = chromedp.Run(p.ctx, chromedp.Evaluate[Result](expression, chromedp.EvalAwaitPromise))
		return err
	})
	return result
}

// textOf returns an expression for the visible text of the elements that match a selector, also in the frame of a report.
func textOf(selector string) string {
	return fmt.Sprintf(`[document, document.querySelector("#report")?.contentDocument]
		.flatMap(page => [...page?.querySelectorAll(%q) ?? []])
		.map(found => found.innerText).join(" ").replace(/\s+/g, " ").trim()`, selector)
}

// text returns "" if nothing matches yet, so a test uses await or copyFrom instead.
func (p *tab) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, textOf(selector))
}

// await waits until the selected elements show each of the texts.
func (p *tab) await(selector string, texts ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		shown := p.text(selector)
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }) {
			return fmt.Errorf("want %q in %s, which has %q, on a page with:\n%s", texts, selector, shown, p.text("body"))
		}
		return nil
	})
}

// awaitTrue waits until an expression is true.
func (p *tab) awaitTrue(expression string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if !evaluate[bool](p, "Boolean("+expression+")") {
			return fmt.Errorf("%s is false, on a page with:\n%s", expression, p.text("body"))
		}
		return nil
	})
}

func (p *tab) awaitCount(selector string, count int) {
	p.t.Helper()
	p.awaitTrue(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, count))
}

// tabTo presses the Tab key until an element has the focus, so every test also shows that the keyboard is enough.
func (p *tab) tabTo(selector string) {
	p.t.Helper()
	p.awaitTrue(fmt.Sprintf(`document.readyState === "complete" && document.querySelector(%q)`, selector+":not(:disabled)"))
	for range 100 {
		if evaluate[bool](p, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
		p.do(chromedp.KeyEvent(kb.Tab))
	}
	p.t.Fatalf("the Tab key does not reach %s", selector)
}

// press uses a button or a link.
func (p *tab) press(selector string) {
	p.t.Helper()
	p.tabTo(selector)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// fill replaces the text of a field, as pasting would.
func (p *tab) fill(selector, text string) {
	p.t.Helper()
	p.tabTo(selector)
	evaluate[bool](p, fmt.Sprintf(`document.activeElement.select(), document.execCommand("insertText", false, %q)`, text))
}

// copyFrom waits for a Copy button in an element, presses it, and returns what it copies.
func (p *tab) copyFrom(selector string) string {
	p.t.Helper()
	// A test has no access to the clipboard. The label is read in the page, because it soon changes back.
	evaluate[bool](p, `window.copied = null, navigator.clipboard.writeText = async text => {
		const button = document.activeElement;
		setTimeout(() => window.copied = { text, label: button.textContent });
	}, true`)
	p.press(selector + " [data-copy]")
	p.awaitTrue(`window.copied?.label === "Copied"`)
	return evaluate[string](p, "window.copied.text")
}

// The widths of a laptop's window and of a phone.
const wide, narrow = 1200, 375

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of each page")

// checkLayout fails if the page needs scrolling sideways at either width, and saves its pictures if that was asked for.
func (p *tab) checkLayout(name string) {
	p.t.Helper()
	looks := []struct {
		name, scheme string
		width        int64
	}{{"narrow", "dark", narrow}, {"dark", "dark", wide}, {"wide", "light", wide}}
	for _, look := range looks {
		scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: look.scheme}
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}}
		if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, media); err != nil {
			p.t.Fatal(err)
		}
		p.do(chromedp.EmulateViewport(look.width, 500))
		evaluate[bool](p, `new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true))))`)
		const widest = `Math.max(...[document, document.querySelector("#report")?.contentDocument]
			.map(page => page?.documentElement.scrollWidth ?? 0))`
		if width := evaluate[int64](p, widest); width > look.width {
			p.t.Errorf("%s is %d pixels wide in a window of %d", name, width, look.width)
		}
		if *screenshots != "" {
			p.saveScreenshot(filepath.Join(*screenshots, name+"-"+look.name+".png"))
		}
	}
}

func (p *tab) saveScreenshot(path string) {
	p.t.Helper()
	const lossless = 100
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(lossless))
	if err == nil {
		err = os.WriteFile(path, picture, 0o600)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}
