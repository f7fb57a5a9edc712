package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/auth"
)

func TestEverythingIsDeniedByDefault(t *testing.T) {
	admin := start(t)
	anonymous := admin.as(auth.KeyPair{})
	user := admin.as(must(admin.authority.IssueClient("jo", "dev")))
	forged := admin.as(must(must(auth.NewAuthority()).IssueClient("admin", auth.GroupMasters)))

	_, lists, err := admin.Discovery().ServerGroupsAndResources()
	if err != nil {
		t.Fatal(err)
	}
	before, walked := admin.revision(), 0
	for _, list := range lists {
		root := map[bool]string{true: "/api/", false: "/apis/"}[list.GroupVersion == "v1"] + list.GroupVersion
		for _, resource := range list.APIResources {
			if strings.HasPrefix(resource.Name, "selfsubject") {
				continue
			}
			plural, sub, _ := strings.Cut(resource.Name, "/")
			collection := root + map[bool]string{true: "/namespaces/default/", false: "/"}[resource.Namespaced] + plural
			for _, path := range []string{collection, collection + "?watch=1", collection + "/x/" + sub} {
				for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
					anonymous.expect(http.StatusUnauthorized, "Unauthorized", method, path, "{}")
					forged.expect(http.StatusUnauthorized, "Unauthorized", method, path, "{}")
					user.expect(http.StatusForbidden, `User \"jo\" cannot`, method, path, "{}")
					walked++
				}
			}
		}
	}
	if walked < 300 || admin.revision() != before {
		t.Errorf("walked %d routes, and the revision went from %s to %s", walked, before, admin.revision())
	}
	user.expect(403, `secrets is forbidden: User \"jo\" cannot list resource \"secrets\" in API group \"\" in the namespace \"default\"`,
		"GET", "/api/v1/namespaces/default/secrets", "")

	for _, path := range []string{"/healthz", "/livez", "/readyz", "/version"} {
		anonymous.expect(200, "", "GET", path, "")
	}
	anonymous.expect(401, "", "GET", "/version", "", "Authorization", "Bearer guess")
	for _, path := range []string{"/api", "/apis/apps/v1", "/openapi/v3"} {
		anonymous.expect(401, "", "GET", path, "")
		user.expect(200, "", "GET", path, "")
	}
	admin.expect(400, "impersonation", "GET", configMaps, "", "Impersonate-User", "jo")
}
