package files

import (
	"sync"

	"github.com/google/cel-go/cel"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
	authorizationcel "k8s.io/apiserver/pkg/authorization/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// mostBytesWithCEL bounds a file with expressions, which are slow to parse.
const mostBytesWithCEL = 32 << 10

// celSyntax stands in for the API server's compilers, and only parses. To check an expression's types can take time that doubles with
// each step of it, and the functions that there are differ from minor to minor.
type celSyntax struct{}

var celParser = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.OptionalTypes(), cel.ParserErrorRecoveryLimit(1))
})

func parseCEL(expression string) (*cel.Ast, error) {
	parser, err := celParser()
	if err != nil {
		return nil, err
	}
	tree, issues := parser.Parse(expression)
	if issues.Err() != nil {
		return nil, &apiservercel.Error{Type: apiservercel.ErrorTypeInvalid, Detail: "it is not an expression of CEL"}
	}
	return tree, nil
}

func (celSyntax) CompileClaimsExpression(e authenticationcel.ExpressionAccessor) (authenticationcel.CompilationResult, error) {
	tree, err := parseCEL(e.GetExpression())
	return authenticationcel.CompilationResult{AST: tree, ExpressionAccessor: e}, err
}

func (c celSyntax) CompileUserExpression(e authenticationcel.ExpressionAccessor) (authenticationcel.CompilationResult, error) {
	return c.CompileClaimsExpression(e)
}

func (celSyntax) CompileCELExpression(e authorizationcel.ExpressionAccessor) (authorizationcel.CompilationResult, error) {
	_, err := parseCEL(e.GetExpression())
	return authorizationcel.CompilationResult{ExpressionAccessor: e}, err
}
