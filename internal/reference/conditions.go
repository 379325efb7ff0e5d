package main

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
)

// constant is a string of the source, with the comment on its declaration.
type constant struct{ name, value, comment string }

func constantsIn(pattern string) (all []constant, _ error) {
	files, err := filepath.Glob(pattern)
	for _, name := range files {
		file, parseErr := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if parseErr != nil {
			return nil, parseErr
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == token.CONST {
				all = append(all, constantsOf(group)...)
			}
		}
	}
	return all, err
}

func constantsOf(group *ast.GenDecl) (all []constant) {
	for _, spec := range group.Specs {
		if declared := spec.(*ast.ValueSpec); len(declared.Values) == 1 {
			if literal, ok := declared.Values[0].(*ast.BasicLit); ok {
				all = append(all, constant{declared.Names[0].Name, strings.Trim(literal.Value, `"`), group.Doc.Text()})
			}
		}
	}
	return all
}

var identifier = regexp.MustCompile(`\b[A-Z]\w+(Condition|Reason)\b`)

func writeConditions(p *page) error {
	api, apiErr := constantsIn("api/v1alpha1/*.go")
	steps, stepsErr := constantsIn("internal/plan/step.go")
	values := map[string]string{}
	for _, c := range api {
		values[c.name] = c.value
	}
	var rows [][]string
	for _, condition := range api {
		if !strings.HasSuffix(condition.name, "Condition") {
			continue
		}
		reasons := reasonsOf(condition.name, api)
		for _, step := range steps {
			if condition.value == v1alpha1.WaitingCondition && strings.HasPrefix(step.comment, "Reasons to") {
				reasons = append(reasons, step.value)
			}
		}
		meaning := identifier.ReplaceAllStringFunc(strings.TrimPrefix(condition.comment, condition.name), func(name string) string {
			return code(values[name])
		})
		rows = append(rows, []string{code(condition.value), meaning, code(reasons...)})
	}
	p.say("# Conditions and reasons")
	p.say("    kubectl wait kcp/prod --for=condition=RolloutHeld")
	p.say("Keelson sets these beside Cluster API's own. [The runbook](../troubleshooting.md) says what to do about each reason.")
	p.table([]string{"Condition", "Meaning", "Reasons"}, rows)
	p.say("While several gates are shut, each of %s has the reason and the message of one.", code(v1alpha1.ShutGateConditions[:]...))
	return errors.Join(apiErr, stepsErr)
}

// reasonsOf returns those whose comment names a condition, and those that such a comment names.
func reasonsOf(condition string, api []constant) (reasons []string) {
	isItsReason := func(c constant) bool {
		return strings.HasSuffix(c.name, "Reason") && slices.Contains(identifier.FindAllString(c.comment, -1), condition)
	}
	for _, c := range api {
		isNamed := slices.ContainsFunc(api, func(other constant) bool {
			return isItsReason(other) && slices.Contains(identifier.FindAllString(other.comment, -1), c.name)
		})
		if isItsReason(c) || (isNamed && strings.HasSuffix(c.name, "Reason")) {
			reasons = append(reasons, c.value)
		}
	}
	return reasons
}
