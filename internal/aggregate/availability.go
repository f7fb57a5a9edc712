package aggregate

import (
	"context"
	"fmt"
	"slices"
	"time"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// A server is asked again this often, and sooner at first if it does not answer.
const (
	checkInterval = 30 * time.Second
	firstRecheck  = 100 * time.Millisecond
)

type checker struct {
	*Aggregator
	env    *loop.Env
	queue  *loop.Queue[string]
	checks map[string]*check
}

// check is the last answer of one server.
type check struct {
	failure error
	due     time.Time
	wait    time.Duration
}

// Availability is the component that keeps each APIService's Available condition.
func (a *Aggregator) Availability(env *loop.Env) {
	c := &checker{Aggregator: a, env: env, checks: map[string]*check{}}
	c.queue = loop.NewQueue(env, c.decide)
	recheck := func(name string) {
		delete(c.checks, name)
		c.queue.Add(name)
	}
	recheckUsersOf := func(service object.Key) {
		for _, s := range env.List(apiServices, object.Query{Index: elsewhere, Value: service.String()}) {
			recheck(s.GetName())
		}
	}
	loop.Watch(env, client.Scope{}, func(old, s *registrationv1.APIService) {
		if name := loop.Latest(old, s).Name; old == nil || s == nil || old.Spec.String() != s.Spec.String() {
			recheck(name)
		} else {
			c.queue.Add(name)
		}
	})
	loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) { recheckUsersOf(object.KeyOf(loop.Latest(old, service))) })
	loop.Watch(env, client.Scope{}, func(old, slice *discoveryv1.EndpointSlice) {
		slice = loop.Latest(old, slice)
		recheckUsersOf(object.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
	})
}

func (c *checker) decide(name string) loop.Plan {
	s := client.Get[*registrationv1.APIService](c.env, object.Key{Name: name})
	if s == nil {
		c.offers.Delete(name)
		return loop.Plan{}
	}
	if s.Spec.Service == nil {
		return c.report(s, kinds.LocallyAvailable)
	}
	if reason, message := c.obstacle(s); reason != "" {
		return c.report(s, registrationv1.APIServiceCondition{Status: registrationv1.ConditionFalse, Reason: reason, Message: message})
	}
	last := c.checks[name]
	switch {
	case last == nil || !c.env.Now().Before(last.due):
		return loop.Do(c.ask(s))
	case last.failure != nil:
		return c.report(s, registrationv1.APIServiceCondition{
			Status: registrationv1.ConditionFalse, Reason: "FailedDiscoveryCheck",
			Message: fmt.Sprintf("failing or missing response from https://%s%s: %v", serviceOf(s).Host(), pathOf(s), last.failure),
		}).WakeBy(last.due)
	default:
		passed := registrationv1.APIServiceCondition{Status: registrationv1.ConditionTrue, Reason: "Passed", Message: "all checks passed"}
		return c.report(s, passed).WakeBy(last.due)
	}
}

// obstacle says why there is no point in asking a server.
func (c *checker) obstacle(s *registrationv1.APIService) (reason, message string) {
	target := serviceOf(s)
	where := fmt.Sprintf("service/%s in %q", target.Key.Name, target.Key.Namespace)
	switch service := client.Get[*corev1.Service](c.env, target.Key); {
	case service == nil:
		return "ServiceNotFound", where + " is not present"
	case service.Spec.Type == corev1.ServiceTypeExternalName:
	case !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == target.Port }):
		return "ServicePortError", fmt.Sprintf("%s is not listening on port %d", where, target.Port)
	default:
		if _, err := c.dialer.Resolve(target); err != nil {
			return "MissingEndpoints", "endpointslices for " + where + " have no addresses"
		}
	}
	return "", ""
}

func (c *checker) ask(s *registrationv1.APIService) loop.Step {
	if c.checks[s.Name] == nil {
		c.checks[s.Name] = &check{}
	}
	// A change meanwhile drops this from checks, and so has the question asked again.
	answer := c.checks[s.Name]
	var resources []discoveryv2.APIResourceDiscovery
	return loop.Effect(func(ctx context.Context) (err error) {
		resources, err = c.discover(ctx, s)
		return err
	}).Optional().Done(func(result client.Result) {
		answer.failure, answer.wait = result.Err, min(max(2*answer.wait, firstRecheck), checkInterval)
		answer.due = c.env.Now().Add(answer.wait)
		if result.Err == nil {
			c.offers.Store(s.Name, resources)
			answer.due, answer.wait = c.env.Now().Add(checkInterval), 0
		}
		c.queue.Add(s.Name)
	})
}

func (c *checker) report(s *registrationv1.APIService, condition registrationv1.APIServiceCondition) loop.Plan {
	condition.Type, condition.LastTransitionTime = registrationv1.Available, metav1.NewTime(c.env.Now())
	updated := object.Shallow(s)
	updated.Status.Conditions = nil
	for _, before := range s.Status.Conditions {
		if before.Type != condition.Type {
			updated.Status.Conditions = append(updated.Status.Conditions, before)
		} else if before.Status == condition.Status {
			if condition.LastTransitionTime = before.LastTransitionTime; before == condition {
				return loop.Plan{}
			}
		}
	}
	updated.Status.Conditions = append(updated.Status.Conditions, condition)
	return loop.Do(loop.Write(client.UpdateStatus(updated)))
}
