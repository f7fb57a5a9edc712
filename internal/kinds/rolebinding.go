package kinds

import (
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// RoleBinding gives a role to subjects in one namespace.
var RoleBinding = define(Info{
	Group: rbacv1.GroupName, Version: "v1", Kind: "RoleBinding", Plural: "rolebindings", Namespaced: true, CreateOnUpdate: true,
}, Rules[*rbacv1.RoleBinding]{
	Default:        func(b *rbacv1.RoleBinding) { defaultGrant(&b.RoleRef, b.Subjects) },
	ValidateCreate: validateRoleBinding,
	ValidateUpdate: revalidate(validateRoleBinding, func(errs *check.Errors, b, old *rbacv1.RoleBinding) {
		checkSameRole(errs, b.RoleRef, old.RoleRef)
	}),
	Columns: grantColumns,
	Row: func(b *rbacv1.RoleBinding, now time.Time) metav1.TableRow {
		return grantRow(&b.ObjectMeta, b.RoleRef, b.Subjects, now)
	},
})

// ClusterRoleBinding gives a ClusterRole to subjects everywhere.
var ClusterRoleBinding = define(Info{
	Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding", Plural: "clusterrolebindings", CreateOnUpdate: true,
}, Rules[*rbacv1.ClusterRoleBinding]{
	Default:        func(b *rbacv1.ClusterRoleBinding) { defaultGrant(&b.RoleRef, b.Subjects) },
	ValidateCreate: validateClusterRoleBinding,
	ValidateUpdate: revalidate(validateClusterRoleBinding, func(errs *check.Errors, b, old *rbacv1.ClusterRoleBinding) {
		checkSameRole(errs, b.RoleRef, old.RoleRef)
	}),
	Columns: grantColumns,
	Row: func(b *rbacv1.ClusterRoleBinding, now time.Time) metav1.TableRow {
		return grantRow(&b.ObjectMeta, b.RoleRef, b.Subjects, now)
	},
})

func defaultGrant(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	fill.Zero(&role.APIGroup, rbacv1.GroupName)
	for i, subject := range subjects {
		if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			fill.Zero(&subjects[i].APIGroup, rbacv1.GroupName)
		}
	}
}

func validateRoleBinding(b *rbacv1.RoleBinding) field.ErrorList {
	return validateGrant(&b.ObjectMeta, namespaced, b.RoleRef, b.Subjects, "Role", "ClusterRole")
}

func validateClusterRoleBinding(b *rbacv1.ClusterRoleBinding) field.ErrorList {
	return validateGrant(&b.ObjectMeta, clusterScoped, b.RoleRef, b.Subjects, "ClusterRole")
}

func validateGrant(meta *metav1.ObjectMeta, inNamespace bool, role rbacv1.RoleRef, subjects []rbacv1.Subject, roleKinds ...string) field.ErrorList {
	errs, at := checkMeta(meta, inNamespace, isRBACName), field.NewPath("roleRef")
	check.OneOf(&errs, at.Child("apiGroup"), role.APIGroup, rbacv1.GroupName)
	check.OneOf(&errs, at.Child("kind"), role.Kind, roleKinds...)
	errs.RequiredText(at.Child("name"), role.Name, content.IsPathSegmentName)
	for i, subject := range subjects {
		at := field.NewPath("subjects").Index(i)
		errs.Present(at.Child("name"), subject.Name)
		check.OneOf(&errs, at.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			errs.OptionalText(at.Child("name"), subject.Name, content.IsDNS1123Subdomain)
			check.OneOf(&errs, at.Child("apiGroup"), subject.APIGroup, "")
			if !inNamespace {
				errs.Present(at.Child("namespace"), subject.Namespace)
			}
		case rbacv1.UserKind, rbacv1.GroupKind:
			check.OneOf(&errs, at.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
	return errs.List
}

func checkSameRole(errs *check.Errors, role, old rbacv1.RoleRef) {
	if role != old {
		errs.Invalid(field.NewPath("roleRef"), role, "cannot change roleRef")
	}
}

var grantColumns = columns{
	nameColumn, column("Role", "The role that is given."), ageColumn, wideColumn("Users", "The users who have it."),
	wideColumn("Groups", "The groups that have it."), wideColumn("ServiceAccounts", "The service accounts that have it."),
}

func grantRow(meta *metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject, now time.Time) metav1.TableRow {
	names := map[string][]string{}
	for _, subject := range subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			subject.Name = subject.Namespace + "/" + subject.Name
		}
		names[subject.Kind] = append(names[subject.Kind], subject.Name)
	}
	list := func(kind string) string { return strings.Join(names[kind], ", ") }
	return row(meta.Name, role.Kind+"/"+role.Name, age(meta.CreationTimestamp, now),
		list(rbacv1.UserKind), list(rbacv1.GroupKind), list(rbacv1.ServiceAccountKind))
}
