package crdschema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/proa-project/proa/internal/kinds/check"
)

const (
	rulesKeyword = "x-kubernetes-validations"
	lineBreaks   = "\r\n"

	// The most that one expression, and all those of a schema, may cost at worst.
	expressionBudget, schemaBudget = 10_000_000, 100_000_000
	// blamed is how many expressions are named when a schema is over its budget.
	blamed = 4
)

// checkRuleText validates all of a rule that needs no compiler.
func checkRuleText(errs *check.Errors, n node, at *field.Path, rule apiextensions.ValidationRule) {
	blank := func(text string) bool { return text != "" && strings.TrimSpace(text) == "" }
	switch expression, message := strings.TrimSpace(rule.Rule), strings.TrimSpace(rule.Message); {
	case expression == "":
		errs.Required(at.Child("rule"), "rule is not specified")
	case blank(rule.Message):
		errs.Invalid(at.Child("message"), rule.Message, "must be non-empty if specified")
	case strings.ContainsAny(message, lineBreaks):
		errs.Invalid(at.Child("message"), rule.Message, "must not contain line breaks")
	case message == "" && strings.ContainsAny(expression, lineBreaks):
		errs.Required(at.Child("message"), "message must be specified if rule contains line breaks")
	}
	if blank(rule.MessageExpression) {
		errs.Required(at.Child("messageExpression"), "messageExpression must be non-empty if specified")
	}
	check.OptionalOneOf(errs, at.Child("reason"), rule.Reason,
		apiextensions.FieldValueDuplicate, apiextensions.FieldValueForbidden, apiextensions.FieldValueInvalid, apiextensions.FieldValueRequired)

	path, at := rule.FieldPath, at.Child("fieldPath")
	if path == "" {
		return
	}
	if blank(path) {
		errs.Invalid(at, path, "must be non-empty if specified")
	}
	if strings.ContainsAny(path, lineBreaks) {
		errs.Invalid(at, path, "must not contain line breaks")
	}
	if s, err := schema.NewStructural(n.props); err == nil {
		if _, _, err := cel.ValidFieldPath(path, s); err != nil {
			errs.Invalid(at, path, "must be a valid path")
		}
	}
}

// ruleBook gathers the faults and the costs of a schema's compiled rules.
type ruleBook struct {
	errs  check.Errors
	costs []cost
}

type cost struct {
	at    *field.Path
	worst uint64
}

func (b *ruleBook) compile(n node) {
	at := n.at.Child(rulesKeyword)
	self := model.SchemaDeclType(n.structural, n.isRoot || n.XEmbeddedResource)
	if self == nil {
		b.errs.Add(field.InternalError(at, errors.New("internal error: failed to construct type information for "+
			rulesKeyword+" rules: unable to convert structural schema to CEL declarations")))
		return
	}
	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	results, err := cel.Compile(n.structural, self, celconfig.PerCallLimit, base, cel.NewExpressionsEnvLoader())
	if err != nil {
		b.errs.Add(field.InternalError(at, err))
	}
	for i, result := range results {
		b.judge(n, at.Index(i), n.XValidations[i], result)
	}
}

func (b *ruleBook) judge(n node, at *field.Path, rule apiextensions.ValidationRule, compiled cel.CompilationResult) {
	runs := n.occurrences
	if n.unbounded {
		runs = compiled.MaxCardinality // as many as fit in a request
	}
	b.charge(at, "rule", times(compiled.MaxCost, runs))
	if compiled.Error != nil {
		b.errs.Invalid(at.Child("rule"), rule, compiled.Error.Detail)
	}
	if fault := compiled.MessageExpressionError; fault != nil {
		b.errs.Invalid(at.Child("messageExpression"), rule, fault.Detail)
	} else if compiled.MessageExpression != nil {
		b.charge(at, "messageExpression", compiled.MessageExpressionMaxCost)
	}
	switch {
	case compiled.UsesOldSelf && n.uncorrelated != nil:
		b.errs.Invalid(at.Child("rule"), rule.Rule, fmt.Sprintf("oldSelf cannot be used on the uncorrelatable portion of the schema within %v", n.uncorrelated))
	case !compiled.UsesOldSelf && rule.OptionalOldSelf != nil:
		b.errs.Invalid(at.Child("optionalOldSelf"), *rule.OptionalOldSelf, "may not be set if oldSelf is not used in rule")
	}
}

func (b *ruleBook) charge(rule *field.Path, expression string, worst uint64) {
	at := rule.Child(expression)
	if b.costs = append(b.costs, cost{at, worst}); worst > expressionBudget {
		b.errs.Forbidden(at, overBudget("estimated "+expression+" cost", float64(worst)/expressionBudget))
	}
}

// finish reports what was gathered.
func (b *ruleBook) finish(errs *check.Errors, root *field.Path) {
	errs.Add(b.errs.List...)
	var total float64
	for _, c := range b.costs {
		total += float64(c.worst)
	}
	if total <= schemaBudget {
		return
	}
	slices.SortStableFunc(b.costs, func(x, y cost) int { return cmp.Compare(y.worst, x.worst) })
	for _, c := range b.costs[:min(blamed, len(b.costs))] {
		if c.worst >= schemaBudget/100 {
			errs.Forbidden(c.at, "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema")
		}
	}
	errs.Forbidden(root, overBudget(rulesKeyword+" estimated rule cost total for entire OpenAPIv3 schema", total/schemaBudget))
}

func overBudget(what string, factor float64) string {
	by := fmt.Sprintf("%.1f", factor)
	switch {
	case factor > 100:
		by = "more than 100"
	case factor < 1.5:
		by = fmt.Sprintf("%f", factor)
	}
	return what + " exceeds budget by factor of " + by +
		"x (try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)"
}

// times multiplies, and stops at the largest number.
func times(a, b uint64) uint64 {
	overflow, product := bits.Mul64(a, b)
	if overflow != 0 {
		return math.MaxUint64
	}
	return product
}
