package kinds

import (
	"fmt"
	"math"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

type priorityLevel = flowcontrolv1.PriorityLevelConfiguration

// PriorityLevelConfiguration gives some requests a share of the server.
var PriorityLevelConfiguration = define(Info{
	Group: flowcontrolv1.GroupName, Version: "v1", Kind: "PriorityLevelConfiguration", Plural: "prioritylevelconfigurations",
}, Rules[*priorityLevel]{
	Default: defaultPriorityLevel,
	PrepareCreate: func(l *priorityLevel, _ time.Time) {
		l.Generation, l.Status = 1, flowcontrolv1.PriorityLevelConfigurationStatus{}
	},
	PrepareUpdate: func(l, old *priorityLevel) {
		l.Status = old.Status
		countChange(&l.ObjectMeta, &l.Spec, &old.Spec)
	},
	ValidateCreate: validatePriorityLevel,
	ValidateUpdate: revalidate(validatePriorityLevel, nil),
	Subresources: statusSubresource(func(l, old *priorityLevel) {
		l.Spec = old.Spec
		keepMeta(&l.ObjectMeta, &old.ObjectMeta)
	}, func(l, old *priorityLevel) field.ErrorList {
		errs, seen := checkMetaUpdate(&l.ObjectMeta, &old.ObjectMeta), sets.Set[string]{}
		for i, condition := range l.Status.Conditions {
			checkFlowCondition(&errs, i, string(condition.Type), seen)
		}
		return errs.List
	}),
	Columns: columns{
		nameColumn, column("Type", "Limited or Exempt."), column("NominalConcurrencyShares", "Its share of the server."), column("Queues", "How many queues it has."),
		column("HandSize", "How many of them one flow may use."), column("QueueLengthLimit", "How many requests may wait in each."), ageColumn,
	},
	Row: func(l *priorityLevel, now time.Time) metav1.TableRow {
		cells := []any{l.Name, string(l.Spec.Type), none, none, none, none, age(l.CreationTimestamp, now)}
		if limited := l.Spec.Limited; limited != nil {
			cells[2] = int64(*limited.NominalConcurrencyShares)
			if q := limited.LimitResponse.Queuing; q != nil {
				cells[3], cells[4], cells[5] = int64(q.Queues), int64(q.HandSize), int64(q.QueueLengthLimit)
			}
		}
		return row(cells...)
	},
})

func defaultPriorityLevel(l *priorityLevel) {
	if exempt := l.Spec.Exempt; exempt != nil {
		fill.Nil(&exempt.NominalConcurrencyShares, 0)
		fill.Nil(&exempt.LendablePercent, 0)
	}
	if limited := l.Spec.Limited; limited != nil {
		fill.Nil(&limited.NominalConcurrencyShares, 30)
		fill.Nil(&limited.LendablePercent, 0)
		if q := limited.LimitResponse.Queuing; q != nil {
			fill.Zero(&q.Queues, 64)
			fill.Zero(&q.HandSize, 8)
			fill.Zero(&q.QueueLengthLimit, 50)
		}
	}
}

func validatePriorityLevel(l *priorityLevel) field.ErrorList {
	errs, spec := checkCoreMeta(&l.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &l.Spec
	exempt, limited := specPath.Child("exempt"), specPath.Child("limited")
	if (l.Name == flowcontrolv1.PriorityLevelConfigurationNameExempt) != (spec.Type == flowcontrolv1.PriorityLevelEnablementExempt) {
		errs.Invalid(specPath.Child("type"), spec.Type, "type must be 'Exempt' if and only if name is 'exempt'")
	}
	check.OneOf(&errs, specPath.Child("type"), spec.Type, flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited)
	checkShares := func(at *field.Path, shares, lendable int32) {
		check.NotNegative(&errs, at.Child("nominalConcurrencyShares"), shares)
		if lendable < 0 || lendable > 100 {
			errs.Invalid(at.Child("lendablePercent"), lendable, "must be between 0 and 100, inclusive")
		}
	}
	switch spec.Type {
	case flowcontrolv1.PriorityLevelEnablementExempt:
		if spec.Limited != nil {
			errs.Forbidden(limited, "must be nil if the type is not Limited")
		}
		if spec.Exempt != nil {
			checkShares(exempt, *spec.Exempt.NominalConcurrencyShares, *spec.Exempt.LendablePercent)
		}
	case flowcontrolv1.PriorityLevelEnablementLimited:
		if spec.Exempt != nil {
			errs.Forbidden(exempt, "must be nil if the type is Limited")
		}
		if spec.Limited == nil {
			errs.Required(limited, "must not be empty when type is Limited")
			break
		}
		checkShares(limited, *spec.Limited.NominalConcurrencyShares, *spec.Limited.LendablePercent)
		check.NotNegativeIfSet(&errs, limited.Child("borrowingLimitPercent"), spec.Limited.BorrowingLimitPercent)
		checkLimitResponse(&errs, limited.Child("limitResponse"), spec.Limited.LimitResponse)
	}
	return errs.List
}

func checkLimitResponse(errs *check.Errors, response *field.Path, r flowcontrolv1.LimitResponse) {
	check.OneOf(errs, response.Child("type"), r.Type, flowcontrolv1.LimitResponseTypeQueue, flowcontrolv1.LimitResponseTypeReject)
	switch at, q := response.Child("queuing"), r.Queuing; {
	case r.Type == flowcontrolv1.LimitResponseTypeReject && q != nil:
		errs.Forbidden(at, "must be nil if limited.limitResponse.type is not Limited")
	case r.Type != flowcontrolv1.LimitResponseTypeQueue:
	case q == nil:
		errs.Required(at, "must not be empty if limited.limitResponse.type is Limited")
	default:
		const maxQueues, hashBits = 10_000_000, 60
		check.Positive(errs, at.Child("queueLengthLimit"), q.QueueLengthLimit)
		check.Positive(errs, at.Child("queues"), q.Queues)
		check.Positive(errs, at.Child("handSize"), q.HandSize)
		if q.Queues > maxQueues {
			errs.Invalid(at.Child("queues"), q.Queues, fmt.Sprintf("must not be greater than %d", maxQueues))
		}
		if q.HandSize > q.Queues {
			errs.Invalid(at.Child("handSize"), q.HandSize, fmt.Sprintf("should not be greater than queues (%d)", q.Queues))
		} else if bits := math.Ceil(math.Log2(float64(q.Queues)) * float64(q.HandSize)); bits > hashBits {
			errs.Invalid(at.Child("handSize"), q.HandSize,
				fmt.Sprintf("required entropy bits of deckSize %d and handSize %d should not be greater than %d", q.Queues, q.HandSize, hashBits))
		}
	}
}
