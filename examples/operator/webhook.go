package main

import (
	"context"
	"fmt"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func addWebhooks(manager ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(manager, &Site{}).WithDefaulter(siteRules{}).WithValidator(siteRules{}).Complete()
}

type siteRules struct{}

func (siteRules) Default(_ context.Context, site *Site) error {
	if site.Spec.Host == "" {
		site.Spec.Host = site.Name + "." + site.Namespace + ".example.com"
	}
	return nil
}

func (siteRules) ValidateCreate(_ context.Context, site *Site) (admission.Warnings, error) {
	if !strings.Contains(site.Spec.Image, ":") || strings.HasSuffix(site.Spec.Image, ":latest") {
		return nil, fmt.Errorf("the image %q needs a fixed tag", site.Spec.Image)
	}
	return nil, nil
}

func (r siteRules) ValidateUpdate(ctx context.Context, _, site *Site) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, site)
}

func (siteRules) ValidateDelete(context.Context, *Site) (admission.Warnings, error) { return nil, nil }
