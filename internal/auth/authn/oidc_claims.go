package authn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/auth"
)

// userOf returns the user that verified claims name, if the provider's rules let them pass.
func (p *provider) userOf(ctx context.Context, claims map[string]any) (*auth.User, error) {
	in := claimSet{ctx, claims, types.NewStringInterfaceMap(types.DefaultTypeAdapter, claims)}
	if err := p.checkClaims(in); err != nil {
		return nil, err
	}
	user, err := p.mapClaims(in)
	if err != nil {
		return nil, err
	}
	if rules := p.expressions.UserValidationRules; rules != nil {
		fields := map[string]any{"username": user.Name, "uid": user.UID, "groups": user.Groups, "extra": user.Extra}
		if err := allHold(rules.EvalUser(ctx, types.NewStringInterfaceMap(types.DefaultTypeAdapter, fields))); err != nil {
			return nil, err
		}
	}
	user.Groups = authenticated(user.Name, user.Groups)
	return user, nil
}

func (p *provider) checkClaims(in claimSet) error {
	if verified, stated := in.raw["email_verified"]; p.ClaimMappings.Username.Claim == "email" && stated && verified != true {
		return errors.New("email not verified")
	}
	for _, rule := range p.ClaimValidationRules {
		if rule.Claim != "" && in.raw[rule.Claim] != rule.RequiredValue {
			return fmt.Errorf("required claim %s is not %q", rule.Claim, rule.RequiredValue)
		}
	}
	if rules := p.expressions.ClaimValidationRules; rules != nil {
		return allHold(rules.EvalClaimMappings(in.ctx, in.value))
	}
	return nil
}

func (p *provider) mapClaims(in claimSet) (user *auth.User, err error) {
	mappings := p.ClaimMappings
	user = &auth.User{Extra: map[string][]string{}}
	if user.Name, err = in.text(mappings.Username.Claim, p.expressions.Username); err != nil {
		return nil, fmt.Errorf("username: %w", err)
	}
	if user.Name == "" {
		return nil, errors.New("the username is empty")
	}
	user.Name = ptr.Deref(mappings.Username.Prefix, "") + user.Name
	if mappings.UID.Claim != "" || p.expressions.UID != nil {
		if user.UID, err = in.text(mappings.UID.Claim, p.expressions.UID); err != nil {
			return nil, fmt.Errorf("uid: %w", err)
		}
	}
	if mappings.Groups.Claim != "" || p.expressions.Groups != nil {
		if user.Groups, err = textsOf(in.find(mappings.Groups.Claim, p.expressions.Groups)); err != nil {
			return nil, fmt.Errorf("groups: %w", err)
		}
	}
	for i, group := range user.Groups {
		user.Groups[i] = ptr.Deref(mappings.Groups.Prefix, "") + group
	}
	if id, _ := in.raw["jti"].(string); id != "" {
		user.Extra[credentialID] = []string{"JTI=" + id}
	}
	return user, p.mapExtra(in, user.Extra)
}

func (p *provider) mapExtra(in claimSet, extra map[string][]string) error {
	if p.expressions.Extra == nil {
		return nil
	}
	results, err := p.expressions.Extra.EvalClaimMappings(in.ctx, in.value)
	for _, result := range results {
		key := result.ExpressionAccessor.(*authenticationcel.ExtraMappingExpression).Key
		values, err := textsOf(result.EvalResult)
		if err != nil {
			return fmt.Errorf("extra %s: %w", key, err)
		}
		if len(values) > 0 {
			extra[key] = values
		}
	}
	return err
}

type claimSet struct {
	ctx   context.Context
	raw   map[string]any
	value traits.Mapper
}

// find returns the value of an expression if there is one, and else of a claim.
func (c claimSet) find(claim string, expression authenticationcel.ClaimsMapper) ref.Val {
	if expression == nil {
		return types.DefaultTypeAdapter.NativeToValue(c.raw[claim])
	}
	result, err := expression.EvalClaimMapping(c.ctx, c.value)
	if err != nil {
		return types.WrapErr(err)
	}
	return result.EvalResult
}

func (c claimSet) text(claim string, expression authenticationcel.ClaimsMapper) (string, error) {
	return textOf(c.find(claim, expression))
}

func textOf(value ref.Val) (string, error) {
	switch value := value.(type) {
	case types.String:
		return string(value), nil
	case *types.Err:
		return "", value
	}
	return "", fmt.Errorf("got %s in place of a string", value.Type().TypeName())
}

// textsOf takes a string, a list of them or null, and leaves out what is empty.
func textsOf(value ref.Val) (texts []string, err error) {
	items := []ref.Val{value}
	if list, is := value.(traits.Lister); is {
		items = nil
		for each := list.Iterator(); each.HasNext() == types.True; {
			items = append(items, each.Next())
		}
	} else if value == types.NullValue {
		return nil, nil
	}
	texts = make([]string, len(items))
	for i, item := range items {
		if texts[i], err = textOf(item); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" }), nil
}

func allHold(results []authenticationcel.EvaluationResult, err error) error {
	for _, result := range results {
		if result.EvalResult == types.True {
			continue
		}
		var message string
		switch rule := result.ExpressionAccessor.(type) {
		case *authenticationcel.ClaimValidationCondition:
			message = rule.Message
		case *authenticationcel.UserValidationCondition:
			message = rule.Message
		}
		return fmt.Errorf("validation expression '%s' failed: %s", result.ExpressionAccessor.GetExpression(), message)
	}
	return err
}
