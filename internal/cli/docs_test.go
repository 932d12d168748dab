package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const repositoryRoot = "../.."

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	invocation  = regexp.MustCompile(`(?m)(?:^|[$|(]) *muster ([a-z](?:\\\n|[^\n#|)>])*)`)
	makeTarget  = regexp.MustCompile(`(?m)^make ([a-z-]+)`)
	leadingFlag = regexp.MustCompile(`^--([a-z][a-z-]*)`)
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9 -]`)
)

// flagsOfOtherTools are those that the manual names by themselves, and are kubectl's, Helm's or a transcript's.
var flagsOfOtherTools = []string{"atomic", "muster", "rollback-on-failure", "show-managed-fields", "to-revision"}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func manualPages() []string {
	top, _ := filepath.Glob(repositoryRoot + "/*.md")
	manual, _ := filepath.Glob(repositoryRoot + "/docs/*.md")
	return append(top, manual...)
}

// codeSnippets returns the blocks and spans of a page.
func codeSnippets(page string) (pieces []string) {
	for _, match := range codeBlock.FindAllStringSubmatch(page, -1) {
		pieces = append(pieces, match[2])
	}
	for _, match := range codeSpan.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		pieces = append(pieces, match[1])
	}
	return pieces
}

func allCommands(root *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{root}
	for _, command := range root.Commands() {
		all = append(all, allCommands(command)...)
	}
	return all
}

// checkInvocations finds each use of muster in some code, and reports what the real command lacks.
func checkInvocations(text string) (mistakes []string) {
	root := newRoot(nil)
	root.InitDefaultCompletionCmd()
	for _, match := range invocation.FindAllStringSubmatch(text, -1) {
		command, rest, err := root.Find(strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(match[1])))
		if err != nil || command.HasSubCommands() && len(rest) > 0 && rest[0] != "--help" {
			mistakes = append(mistakes, "no such command: muster "+match[1])
			continue
		}
		command.InitDefaultHelpFlag()
		for _, word := range rest {
			name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
			long, short := strings.HasPrefix(word, "--"), len(word) == 2 && word[0] == '-'
			if long && command.Flags().Lookup(name) == nil || !long && short && command.Flags().ShorthandLookup(name) == nil {
				mistakes = append(mistakes, fmt.Sprintf("%s has no %s", command.CommandPath(), word))
			}
		}
	}
	return mistakes
}

func TestMistakesInCommandsAreFound(t *testing.T) {
	got := checkInvocations("muster upp\nmuster rollout pause\nhelm template . | muster plan -f - \\\n  --nodez=3 -X\n$ muster why -A")
	want := []string{"no such command: muster upp", "no such command: muster rollout pause", "muster plan has no --nodez=3", "muster plan has no -X"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheManualAndTheCommandsAgree(t *testing.T) {
	flags, manual, makefile := map[string]bool{}, "", readFile(t, repositoryRoot+"/Makefile")
	for _, path := range manualPages() {
		manual += readFile(t, path)
	}
	for _, command := range allCommands(newRoot(nil)) {
		if mistakes := checkInvocations(command.Example); len(mistakes) > 0 || command.Example == "" && !command.HasSubCommands() {
			t.Errorf("the examples of %s are missing or wrong: %q", command.CommandPath(), mistakes)
		}
		if !strings.Contains(manual, command.Name()) {
			t.Errorf("the manual lacks %s", command.CommandPath())
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			flags[flag.Name] = true
			if !strings.Contains(manual, "--"+flag.Name) && (flag.Shorthand == "" || !strings.Contains(manual, "`-"+flag.Shorthand) && !strings.Contains(manual, " -"+flag.Shorthand)) {
				t.Errorf("the manual lacks --%s, of %s", flag.Name, command.CommandPath())
			}
		})
	}
	for _, path := range manualPages() {
		for _, piece := range codeSnippets(readFile(t, path)) {
			for _, mistake := range checkInvocations(piece) {
				t.Errorf("%s: %s", path, mistake)
			}
			if match := leadingFlag.FindStringSubmatch(piece); match != nil && !flags[match[1]] && !slices.Contains(flagsOfOtherTools, match[1]) {
				t.Errorf("%s: no command has %s", path, match[0])
			}
			for _, match := range makeTarget.FindAllStringSubmatch(piece, -1) {
				if !strings.Contains(makefile, "\n"+match[1]+":") {
					t.Errorf("%s: there is no %s", path, match[0])
				}
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, path := range manualPages() {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(readFile(t, path), ""), -1) {
			target, anchor := filepath.Join(filepath.Dir(path), match[1]), match[2]
			if match[1] == "" {
				target = path
			}
			isAnchor := func(heading []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readFile(t, target), -1), isAnchor) {
				t.Errorf("%s: %s leads nowhere", path, match[0][1:])
			}
		}
	}
}
