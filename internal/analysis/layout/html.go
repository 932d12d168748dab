package layout

import (
	_ "embed"
	"html/template"
	"strings"
)

//go:embed frame.html
var frameSource string

// NewPage parses the template of a page, which may use those of frame.html. The page has no script, and loads no other
// resource.
func NewPage(source string) *template.Template {
	frame := template.Must(template.New("frame").Funcs(template.FuncMap{"splitMargin": splitMargin}).Parse(frameSource))
	return template.Must(frame.New("page").Parse(source))
}

// treeLine is a line of an explanation. The page wraps its text, and leaves the branches before it as they are.
type treeLine struct{ Branches, Text string }

func splitMargin(line string) treeLine {
	rest := strings.TrimLeft(line, "├└│─ ")
	return treeLine{Branches: strings.TrimSuffix(line, rest), Text: rest}
}
