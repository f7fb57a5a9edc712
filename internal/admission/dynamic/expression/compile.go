// Package expression compiles and runs the CEL of admission policies and match conditions.
package expression

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/apiserver/pkg/cel/mutation"
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	Text string
	// Err says why the expression did not compile. Running it then fails.
	Err error

	result  *cel.Type
	program cel.Program
}

// Compiler compiles the expressions of one policy or webhook. Its zero value knows the
// request and its objects. It is not safe for concurrent use.
type Compiler struct {
	// Params, Variables and Patches add `params`, `variables`, and the Object and JSONPatch types.
	Params, Variables, Patches bool
	// ObjectType and ParamsType, if set, stand in for the dynamic type.
	ObjectType, ParamsType *apicel.DeclType

	declared  []variable
	variables *apicel.DeclType
	envs      map[access]*cel.Env
}

type variable struct {
	name    string
	program *Program
}

// access says whether an expression may ask the authorizer.
type access bool

const (
	withAuthorizer    access = true
	withoutAuthorizer access = false
)

// Condition compiles a validation or a match condition.
func (c *Compiler) Condition(text string) *Program {
	return c.compile(text, withAuthorizer, cel.BoolType)
}

// Message compiles a messageExpression.
func (c *Compiler) Message(text string) *Program {
	return c.compile(text, withoutAuthorizer, cel.StringType)
}

// AuditValue compiles the value of an audit annotation.
func (c *Compiler) AuditValue(text string) *Program {
	return c.compile(text, withAuthorizer, cel.StringType, cel.NullType)
}

// Configuration compiles a mutation that gives a partial object.
func (c *Compiler) Configuration(text string) *Program {
	return c.compile(text, withAuthorizer, cel.ObjectType(mutation.ObjectTypeName))
}

// Patch compiles a mutation that gives a JSON patch.
func (c *Compiler) Patch(text string) *Program {
	return c.compile(text, withAuthorizer, cel.ListType(cel.ObjectType(mutation.JSONPatchTypeName)))
}

// Declare compiles a variable, which later expressions may then use.
func (c *Compiler) Declare(name, text string) *Program {
	p := c.compile(text, withAuthorizer)
	declared := apicel.NewSimpleTypeWithMinSize(name, loosen(p.result), nil, 0)
	c.variablesType().Fields[name] = apicel.NewDeclField(name, declared, true, nil, nil)
	c.declared = append(slices.DeleteFunc(c.declared, func(v variable) bool { return v.name == name }), variable{name, p})
	return p
}

// loosen keeps a variable's type where it is made of JSON's, and makes the rest dynamic.
func loosen(t *cel.Type) *cel.Type {
	switch t.Kind() {
	case types.ListKind:
		return cel.ListType(loosen(t.Parameters()[0]))
	case types.MapKind:
		return cel.MapType(loosen(t.Parameters()[0]), loosen(t.Parameters()[1]))
	case types.BoolKind, types.BytesKind, types.DoubleKind, types.DurationKind, types.IntKind,
		types.NullTypeKind, types.StringKind, types.TimestampKind, types.UintKind:
		return t
	default:
		return cel.DynType
	}
}

func (c *Compiler) compile(text string, may access, results ...*cel.Type) *Program {
	p := &Program{Text: text, result: cel.DynType}
	env, err := c.env(may)
	if err != nil {
		p.Err = fmt.Errorf("unexpected error loading CEL environment: %w", err)
		return p
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		p.Err = fmt.Errorf("compilation failed: %w", issues.Err())
		return p
	}
	switch got := ast.OutputType(); {
	case len(results) == 0 || slices.ContainsFunc(results, func(want *cel.Type) bool { return got.IsExactType(want) }):
		p.result = got
		if p.program, err = env.Program(ast, cel.InterruptCheckFrequency(celconfig.CheckFrequency)); err != nil {
			p.Err = fmt.Errorf("program instantiation failed: %w", err)
		}
	case len(results) == 1:
		p.Err = fmt.Errorf("must evaluate to %v but got %v", results[0], got)
	default:
		p.Err = fmt.Errorf("must evaluate to one of %v but got %v", results, got)
	}
	return p
}

// Check returns what the type checker has against an expression, or nil.
func (c *Compiler) Check(text string) error {
	env, err := c.env(withAuthorizer)
	if err != nil {
		return err
	}
	_, issues := env.Compile(text)
	return issues.Err()
}

func (c *Compiler) variablesType() *apicel.DeclType {
	if c.variables == nil {
		c.variables = apicel.NewObjectType(variablesTypeName, map[string]*apicel.DeclField{})
	}
	return c.variables
}

func (c *Compiler) env(may access) (*cel.Env, error) {
	if env := c.envs[may]; env != nil {
		return env, nil
	}
	var structs []*apicel.DeclType
	var options []cel.EnvOption
	declare := func(t *apicel.DeclType, names ...string) {
		celType := cel.DynType
		if t != nil {
			structs, celType = append(structs, t), t.CelType()
		}
		for _, name := range names {
			options = append(options, cel.Variable(name, celType))
		}
	}
	declare(c.ObjectType, "object", "oldObject")
	declare(requestType(), "request")
	declare(namespaceType(), "namespaceObject")
	if c.Params {
		declare(c.ParamsType, "params")
	}
	if c.Variables {
		declare(c.variablesType(), "variables")
	}
	if may == withAuthorizer {
		options = append(options, cel.Variable("authorizer", library.AuthorizerType), cel.Variable("authorizer.requestResource", library.ResourceCheckType))
	}
	if c.Patches {
		options = append(options, common.ResolverEnvOption(&mutation.DynamicTypeResolver{}), environment.UnversionedLib(library.JSONPatch))
	}

	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).NewExpressionsEnv()
	provider := apicel.NewDeclTypeProvider(structs...)
	provider.SetRecognizeKeywordAsFieldName(true)
	provided, err := provider.EnvOptions(base.CELTypeProvider())
	if err != nil {
		return nil, err
	}
	env, err := base.Extend(append(provided, options...)...)
	if c.envs == nil {
		c.envs = map[access]*cel.Env{}
	}
	c.envs[may] = env
	return env, err
}
