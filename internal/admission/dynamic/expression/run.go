package expression

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/lazy"
)

// What a group of expressions may cost together. One alone may cost celconfig.PerCallLimit.
const (
	PolicyBudget    = celconfig.RuntimeCELCostBudget
	ConditionBudget = celconfig.RuntimeCELCostBudgetMatchConditions
)

// ErrOutOfBudget ends a run.
var ErrOutOfBudget = errors.New("validation failed due to running out of cost budget, no further validation rules will be run")

// Inputs gives the value of a name such as `object`, or nil for null. It is asked only for
// the names that an expression uses.
type Inputs func(name string) (any, error)

// Run evaluates expressions on the same inputs, within one budget. Each variable is
// evaluated at most once, when first used.
type Run struct {
	ctx       context.Context
	inputs    Inputs
	variables *lazy.MapValue
	left      int64
}

// Start begins a run of expressions that c compiled. It only reads c.
func (c *Compiler) Start(ctx context.Context, budget int64, inputs Inputs) *Run {
	r := &Run{ctx: ctx, inputs: inputs, left: budget}
	if c.Variables {
		r.variables = lazy.NewMapValue(types.NewObjectType(variablesTypeName))
	}
	for _, v := range c.declared {
		var begun bool
		r.variables.Append(v.name, func(*lazy.MapValue) ref.Val {
			if begun { // dyn(variables) gets past the check of their order
				return types.NewErr("composited variable %q refers to itself", v.name)
			}
			begun = true
			value, err := r.spend(v.program)
			if err != nil {
				return types.NewErr("composited variable %q fails to evaluate: %v", v.name, err)
			}
			return value
		})
	}
	return r
}

// Eval returns the value of an expression.
func (r *Run) Eval(p *Program) (ref.Val, error) {
	if p.Err != nil {
		return nil, fmt.Errorf("compilation error: %w", p.Err)
	}
	value, err := r.spend(p)
	switch {
	case r.left < 0:
		return nil, ErrOutOfBudget
	case err != nil:
		return nil, fmt.Errorf("expression '%s' resulted in error: %w", p.Text, err)
	}
	return value, nil
}

func (r *Run) spend(p *Program) (ref.Val, error) {
	switch {
	case p.Err != nil:
		return nil, p.Err
	case r.left < 0:
		return nil, ErrOutOfBudget
	}
	value, details, err := p.program.ContextEval(r.ctx, activation{r})
	if cost := details.ActualCost(); cost != nil {
		r.left -= int64(min(*cost, PolicyBudget+1))
	}
	return value, err
}

type activation struct{ *Run }

func (activation) Parent() interpreter.Activation { return nil }

func (a activation) ResolveName(name string) (any, bool) {
	if name == "variables" {
		return a.variables, true
	}
	value, err := a.inputs(name)
	if err != nil {
		return types.WrapErr(err), true
	}
	return value, true
}
